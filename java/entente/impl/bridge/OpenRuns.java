package entente.impl.bridge;

import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.SplittableRandom;
import java.util.concurrent.ThreadLocalRandom;

/** The runs of one service that are open, by their keys and by the core's ids, and their values. */
final class OpenRuns {
  private static final int THE_PAYLOAD = -2;
  private static final int THE_KEY = -3;

  final Run root = new Run(null);

  private final List<Map<Object, Run>> groups = new ArrayList<>();
  private Run[] byId = {root};
  private double share = 1;
  private long sampleSeed;

  OpenRuns() {
    root.id = 0;
  }

  void sample(double sampledShare) {
    share = sampledShare;
    sampleSeed = ThreadLocalRandom.current().nextLong();
  }

  /** A key always gets the same answer, so nothing is kept for one that is left out. */
  boolean isSampled(Run run) {
    return share >= 1
        || new SplittableRandom(sampleSeed + run.tableKey.hashCode()).nextDouble() < share;
  }

  Run withId(int id) {
    return byId[id];
  }

  /** The open run of a key in a group, or else a new one that is not open yet. */
  Run withKey(Object key, int group) {
    Run run = group == ServiceReply.NONE ? null : group(group).get(Run.tableKey(key));
    return run == null ? new Run(key) : run;
  }

  void open(Run run, int group) {
    run.group = group(group);
    run.group.put(run.tableKey, run);
  }

  void setId(Run run, int id) {
    if (id >= byId.length) {
      byId = Arrays.copyOf(byId, 2 * id);
    }
    byId[id] = run;
    run.id = id;
  }

  void end(Run run) {
    if (run.id >= 0) {
      byId[run.id] = null;
    }
    run.group.remove(run.tableKey);
    run.end();
  }

  /** The runs of the open keys, in no order. */
  List<Run> all() {
    List<Run> open = new ArrayList<>();
    groups.forEach(group -> open.addAll(group.values()));
    return open;
  }

  void endAll() {
    all().forEach(Run::end);
    root.end();
    groups.clear();
    byId = new Run[0];
  }

  /** The values that a sort or an expression of a run reads. */
  Object[] values(int[] reads, Run run, Object payload) {
    Object[] values = reads.length == 0 ? BaseStepper.NO_VALUES : new Object[reads.length];
    for (int index = 0; index < values.length; index++) {
      int place = reads[index];
      if (place == THE_PAYLOAD) {
        values[index] = payload;
      } else if (place == THE_KEY) {
        values[index] = run.key;
      } else {
        // A payload is missing if its message was left out.
        Object kept = ownerOf(place, run).payload(place / 2);
        values[index] = kept == null ? BaseStepper.UNKNOWN : kept;
      }
    }
    return values;
  }

  /** Empties and fills the slots as a step of a run does. */
  void keep(ServiceReply.Effects effects, Run run, Object payload) {
    for (int place : effects.freed) {
      ownerOf(place, run).keep(place / 2, null);
    }
    if (effects.stored != ServiceReply.NONE) {
      run.keep(effects.stored / 2, payload);
    }
  }

  private Run ownerOf(int place, Run run) {
    return place % 2 == 0 ? root : run;
  }

  private Map<Object, Run> group(int slot) {
    while (groups.size() <= slot / 2) {
      groups.add(new HashMap<>());
    }
    return groups.get(slot / 2);
  }
}

package entente.impl.bridge;

import static entente.impl.bridge.ServiceReply.NONE;

import clojure.lang.AFn;
import clojure.lang.IFn;
import entente.impl.bridge.Answers.Answer;
import entente.impl.bridge.ServiceStepper.Outcome;
import java.util.Arrays;

/** One step of a service that the core takes: its questions, and the runs that they are about. */
final class ServiceDialogue {
  private static final int NEW_KEY = -1;
  private static final int NO_KEY = -2;
  private static final int UNSAMPLED = -3;

  /** The run of the payload's key, if that has been looked up already. */
  Run found;

  /** If the step is forced, the candidates of the refused one, which may have linked channels. */
  Run[] refused;

  /** Null unless some sorts have been tested already, or the step may be learnt. */
  Answers answers;

  /** The runs that the core has looked at: the event's owner, and then one for each key. */
  Run[] candidates;

  /** The last question of each kind, or null. */
  Question key;

  Question channel;

  /** Once the step is over, the run that took the action, or that is to blame for its refusal. */
  Run subject;

  /** Null unless the step has been allowed. */
  ServiceReply.Effects effects;

  private final ServiceStepper stepper;
  private final ServiceReply reply;
  private final OpenRuns runs;
  private final Object payload;
  private int keysAsked;

  ServiceDialogue(ServiceStepper stepper, Run owner, Object payload) {
    this.stepper = stepper;
    this.reply = stepper.reply;
    this.runs = stepper.runs;
    this.payload = payload;
    candidates = new Run[] {owner, null};
    subject = runs.root;
  }

  /** Answers the core's questions until the step is allowed or refused. */
  Outcome finish(long address, int firstReply) {
    for (int length = firstReply; ; ) {
      switch (reply.read(address, length)) {
        case ServiceReply.ALLOWED:
          effects = reply.effectsAt(1);
          subject = candidate(effects.candidate);
          return Outcome.ALLOWED;
        case ServiceReply.REFUSED:
          subject = reply.at(2) == NONE ? likeliestCandidate() : runs.withId(reply.at(2));
          return Outcome.values()[reply.at(1)];
        case ServiceReply.OVERDUE:
          return Outcome.OVERDUE;
        case ServiceReply.EXPAND:
          stepper.expandAll(reply.rest());
          length = Native.serviceResume(address);
          break;
        case ServiceReply.ASKS_SORT:
          length = Native.serviceAnswer(address, testSort() ? 1 : 0);
          break;
        case ServiceReply.ASKS_KEY:
          length = Native.serviceAnswer(address, findRun());
          break;
        case ServiceReply.ASKS_CHANNEL:
          channel = new Question(reply, stepper.sorts);
          length = Native.serviceAnswer(address, stepper.link(channel, askedRun(), payload));
          break;
        case ServiceReply.ASKS_BODY:
          length = answerWithBody(address);
          break;
        default:
          throw new IllegalStateException("The core's reply is not known.");
      }
    }
  }

  private Run likeliestCandidate() {
    Run likeliest = candidates[0] == null ? runs.root : candidates[0];
    for (int index = keysAsked; index > 0; index--) {
      Run other = candidates[index];
      if (other != null && (other.isOpen() || likeliest == runs.root || !likeliest.isOpen())) {
        likeliest = other;
      }
    }
    return likeliest;
  }

  private Run askedRun() {
    return candidate(reply.at(2));
  }

  private Run candidate(int number) {
    return number == NONE ? runs.root : candidates[number];
  }

  private boolean testSort() {
    Object sort = stepper.sorts.get(reply.at(1));
    int[] reads = reply.reads();
    Answer earlier = answers == null ? null : answers.recall(sort, reads);
    boolean passed =
        earlier == null
            ? stepper.test(sort, payload, runs.values(reads, askedRun(), payload))
            : earlier.passed;
    if (answers != null) {
      answers.given.add(new Answer(sort, reads, passed));
    }
    return passed;
  }

  private int findRun() {
    keysAsked = reply.at(2);
    if (keysAsked >= candidates.length) {
      candidates = Arrays.copyOf(candidates, 2 * keysAsked);
    }
    key = new Question(reply, stepper.sorts);
    Run run = found == null ? stepper.runOfKey(key, payload) : found;
    if (run == null) {
      return NO_KEY;
    } else if (!runs.isSampled(run)) {
      return UNSAMPLED;
    }
    candidates[keysAsked] = run.isOpen() ? run : sameAsRefused(run);
    return run.isOpen() ? run.id : NEW_KEY;
  }

  private Run sameAsRefused(Run fresh) {
    Run earlier = refused != null && keysAsked < refused.length ? refused[keysAsked] : null;
    boolean isSame =
        earlier != null && earlier.group == null && earlier.tableKey.equals(fresh.tableKey);
    return isSame ? earlier : fresh;
  }

  private int answerWithBody(long address) {
    IFn answer =
        new AFn() {
          @Override
          public Object invoke(Object call) {
            return Native.serviceAnswer(address, ((Number) call).intValue());
          }
        };
    Object[] values = runs.values(reply.reads(), askedRun(), payload);
    Object expression = stepper.sorts.get(reply.at(1));
    return (Integer) stepper.decide.invoke(stepper.automaton, expression, values, answer);
  }
}

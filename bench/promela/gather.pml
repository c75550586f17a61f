/* A master gives each worker a job and then gathers the answers, round after round.
   The protocol is (* (par-every [i workers] (-->> master i) (-->> i master))). Its monitor
   counts the actions of each worker's part, and starts a new round once all have finished. */
chan jobs[N] = [1] of { bit };
chan answers[N] = [1] of { bit };
byte actions[N];
byte finished;
hidden byte part;

inline monitor(who, action) {
  d_step {
    assert(actions[who] == action);
    actions[who]++;
    finished = finished + (action == 3);
    if
    :: finished == N -> finished = 0; for (part : 0 .. N - 1) { actions[part] = 0 }
    :: else
    fi;
    skip
  }
}

proctype worker(byte i) {
  do
  :: atomic { jobs[i]?_; monitor(i, 1) }
     if
     :: skip; atomic { answers[i]!0; monitor(i, 2) }
     :: skip; atomic { answers[i]!1; monitor(i, 2) }
     fi
  od
}

init {
  byte i;
  atomic {
    for (i : 0 .. N - 1) { run worker(i) }
    i = 0
  }
  do
  :: atomic { i < N && empty(jobs[i % N]) -> jobs[i]!0; monitor(i, 0); i++ }
  :: atomic { i >= N && nempty(answers[i % N]) ->
              answers[i - N]?_; monitor(i - N, 3); i = (i + 1) % (2 * N) }
  od
}

/* Any number of jobs pass through STAGES pools of N workers, with buffers of SIZE between them.
   Promela has no close, so a flag stands for it. A pool's output closes as it ends. */
chan links[STAGES + 1] = [SIZE] of { bit };
bool closed[STAGES + 1];
byte ended[STAGES];

proctype worker(byte i) {
  do
  :: links[i]?_ -> links[i + 1]!1
  :: atomic { closed[i] && empty(links[i]) -> ended[i]++; break }
  od
}

proctype closer(byte i) {
  atomic { ended[i] == N -> closed[i + 1] = true }
}

proctype source() {
  do
  :: skip; links[0]!1
  :: closed[0] = true; break
  od
}

init {
  byte i, j;
  atomic {
    run source();
    for (i : 0 .. STAGES - 1) {
      for (j : 1 .. N) { run worker(i) }
      run closer(i)
    }
  }
  do
  :: links[STAGES]?_
  :: closed[STAGES] && empty(links[STAGES]) -> break
  od
}

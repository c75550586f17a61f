/* A fork is taken while its buffer is full. With LEFTIES 0 every philosopher
   starts on the same side, and they can deadlock. */
chan forks[N] = [1] of { bit };

proctype philosopher(chan first, second) {
  do
  :: first!0; second!0; first?0; second?0
  od
}

init {
  byte i;
  atomic {
    for (i : 0 .. N - 1) {
      if
      :: i < LEFTIES -> run philosopher(forks[(i + 1) % N], forks[i])
      :: else -> run philosopher(forks[i], forks[(i + 1) % N])
      fi
    }
  }
}

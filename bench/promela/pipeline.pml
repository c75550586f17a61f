/* An endless stream of bits passes through N stages with buffers of two. */
chan links[N + 1] = [2] of { bit };

proctype source(chan out) {
  xs out;
  do
  :: skip; out!0
  :: skip; out!1
  od
}

proctype stage(chan in, out) {
  xr in; xs out;
  do
  :: in?0 -> out!0
  :: in?1 -> out!1
  od
}

proctype sink(chan in) {
  xr in;
  do
  :: in?_
  od
}

init {
  byte i;
  atomic {
    run source(links[0]);
    for (i : 0 .. N - 1) { run stage(links[i], links[i + 1]) }
    run sink(links[N])
  }
}

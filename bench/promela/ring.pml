/* Every second node starts with a token. A node passes each token on, and
   may flip its bit. */
chan links[N] = [1] of { bit };

proctype node(chan in, out; bit starts) {
  xr in; xs out;
  if
  :: starts -> starts = 0; out!0
  :: else
  fi;
  do
  :: in?0 -> if :: skip; out!0 :: skip; out!1 fi
  :: in?1 -> out!1
  od
}

init {
  byte i;
  atomic {
    for (i : 0 .. N - 1) {
      run node(links[i], links[(i + 1) % N], i % 2 == 0)
    }
  }
}

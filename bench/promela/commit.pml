/* Two-phase commit, round after round. Votes arrive on one queue in any order. */
chan orders[N] = [1] of { bit };
chan votes = [N] of { bit };

proctype participant(chan in) {
  xr in;
  do
  :: in?0;
     if :: skip; votes!0 :: skip; votes!1 fi;
     in?_
  od
}

init {
  byte i;
  bit all;
  xr votes;
  atomic {
    for (i : 0 .. N - 1) { run participant(orders[i]) }
    i = 0
  }
  do
  :: for (i : 0 .. N - 1) { orders[i]!0 }
     all = 1;
     for (i : 0 .. N - 1) { if :: votes?0 -> all = 0 :: votes?1 fi }
     for (i : 0 .. N - 1) { orders[i]!all }
     all = 0
  od
}

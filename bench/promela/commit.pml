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

/* Spin uses xs only for a send that names its channel, so this loop is written out. */
inline order_all(value) {
  o0!value;
#if N > 1
  o1!value;
#endif
#if N > 2
  o2!value;
#endif
#if N > 3
  o3!value;
#endif
#if N > 4
  o4!value;
#endif
#if N > 5
  o5!value;
#endif
#if N > 6
  o6!value;
#endif
#if N > 7
  o7!value;
#endif
#if N > 8
  o8!value;
#endif
#if N > 9
  o9!value;
#endif
#if N > 10
  o10!value;
#endif
#if N > 11
  o11!value;
#endif
}

init {
  byte i;
  bit all;
  xr votes;
  /* xs takes no array element, so each channel gets a name. This allows for N up to 12. */
  chan o0 = orders[0], o1 = orders[1 % N], o2 = orders[2 % N], o3 = orders[3 % N];
  chan o4 = orders[4 % N], o5 = orders[5 % N], o6 = orders[6 % N], o7 = orders[7 % N];
  chan o8 = orders[8 % N], o9 = orders[9 % N], o10 = orders[10 % N], o11 = orders[11 % N];
  xs o0, o1, o2, o3, o4, o5, o6, o7, o8, o9, o10, o11;
  atomic {
    for (i : 0 .. N - 1) { run participant(orders[i]) }
    i = 0
  }
  do
  :: order_all(0);
     all = 1;
     for (i : 0 .. N - 1) { if :: votes?0 -> all = 0 :: votes?1 fi }
     i = 0;
     order_all(all);
     all = 0
  od
}

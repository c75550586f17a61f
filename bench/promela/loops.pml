/* One process puts N times on an unbuffered channel, and another takes N times. */
chan c = [0] of { bit };

active proctype putter() {
  int i;
  for (i : 1 .. N) { c!1 }
}

active proctype taker() {
  int i;
  for (i : 1 .. N) { c?_ }
}

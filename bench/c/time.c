/*
 * Times one use of the C interface, and prints the processor time in nanoseconds.
 *
 *   time step PROTOCOL PAIRS      a send or a receive, on the pairs p[i] -> q[i] in turn
 *   time check PROTOCOL PROGRAM   loading the protocol and checking the program
 *   time lint PROTOCOL            loading the protocol and running every built-in check
 *
 * PROTOCOL and PROGRAM are JSON files. The work is repeated for half a second, or done once.
 */
#define _POSIX_C_SOURCE 200809L
#include <entente.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { MAX_FILE = 1 << 24, MAX_PAIRS = 1000, STEPS = 100000 };

static char protocol_text[MAX_FILE], program_text[MAX_FILE];
static entente_monitor *monitor;
static uint32_t senders[MAX_PAIRS], receivers[MAX_PAIRS], long_sort;
static int pairs;

static void fail(const char *message) {
  fprintf(stderr, "%s\n", message);
  exit(1);
}

static void must(entente_result result) {
  if (result != ENTENTE_OK) fail(entente_last_error());
}

static void read_file(const char *path, char *text) {
  FILE *file = fopen(path, "rb");
  if (!file || fread(text, 1, MAX_FILE - 1, file) == 0 || !feof(file)) fail(path);
  fclose(file);
}

static entente_protocol *load(void) {
  entente_protocol *protocol;
  must(entente_protocol_new_json(protocol_text, strlen(protocol_text), NULL, &protocol));
  return protocol;
}

static uint32_t role(const entente_protocol *protocol, char letter, int index) {
  char name[32];
  uint32_t id;
  snprintf(name, sizeof name, "%c[%d]", letter, index);
  must(entente_protocol_role(protocol, name, &id));
  return id;
}

static void start_monitor(void) {
  if (pairs < 1 || pairs > MAX_PAIRS) fail("The number of pairs is out of range.");
  entente_protocol *protocol = load();
  for (int i = 0; i < pairs; i++) {
    senders[i] = role(protocol, 'p', i);
    receivers[i] = role(protocol, 'q', i);
  }
  must(entente_protocol_sort(protocol, "Long", &long_sort));
  must(entente_monitor_new(protocol, &monitor));
}

/* Each of these does one round, and says how many uses that was. */
static int step(void) {
  int steps = 0;
  for (; steps < STEPS; steps += 2 * pairs) {
    for (int i = 0; i < pairs; i++)
      must(entente_monitor_step(monitor, ENTENTE_SEND, senders[i], receivers[i], long_sort));
    for (int i = 0; i < pairs; i++)
      must(entente_monitor_step(monitor, ENTENTE_RECEIVE, senders[i], receivers[i], long_sort));
  }
  return steps;
}

static int expect(entente_protocol *protocol, char *report, const char *text) {
  if (!strstr(report, text)) fail(report);
  entente_string_free(report);
  entente_protocol_free(protocol);
  return 1;
}

static int check(void) {
  entente_protocol *protocol = load();
  const entente_protocol *protocols[] = {protocol};
  char *report;
  must(entente_check(protocols, 1, program_text, strlen(program_text), &report));
  if (!strstr(report, "\"complete\":true")) fail(report);
  return expect(protocol, report, "\"findings\":[]");
}

static int lint(void) {
  static const char request[] = "{\"version\": 1}";
  entente_protocol *protocol = load();
  char *report;
  must(entente_protocol_lint(protocol, request, strlen(request), &report));
  return expect(protocol, report, "\"may-terminate\":{\"verdict\":true");
}

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &time);
  return 1e9 * time.tv_sec + time.tv_nsec;
}

int main(int count, char **arguments) {
  int (*work)(void) = NULL;
  if (count >= 3) read_file(arguments[2], protocol_text);
  if (count == 4 && !strcmp(arguments[1], "step")) {
    pairs = atoi(arguments[3]);
    start_monitor();
    work = step;
  } else if (count == 4 && !strcmp(arguments[1], "check")) {
    read_file(arguments[3], program_text);
    work = check;
  } else if (count == 3 && !strcmp(arguments[1], "lint")) {
    work = lint;
  } else {
    fail("Usage: time step PROTOCOL PAIRS, time check PROTOCOL PROGRAM, or time lint PROTOCOL");
  }
  double start = now(), uses = 0;
  while (now() - start < 5e8) uses += work();
  printf("%.1f\n", (now() - start) / uses);
}

#include "support.h"

#include <stdatomic.h>

static atomic_bool test_failed;
static int passed, failed;

void check(bool holds, const char *condition, const char *file, int line) {
  if (!holds && !atomic_exchange(&test_failed, true)) {
    printf("%s:%d: %s\n  the last message: %s\n", file, line, condition, entente_last_error());
  }
}

void run(void (*test)(void), const char *name) {
  test_failed = false;
  test();
  if (test_failed) printf("FAILED: %s\n", name);
  *(test_failed ? &failed : &passed) += 1;
}

const char *json(const char *text) {
  static _Thread_local char copy[4096];
  if (strlen(text) >= sizeof copy) abort();
  strcpy(copy, text);
  for (char *quote = copy; (quote = strchr(quote, '\''));) *quote = '"';
  return copy;
}

bool holds(const char *string, const char *text) {
  bool found = string && strstr(string, json(text));
  if (string && !found) printf("%s\n", string);
  return found;
}

struct session start(const char *document, const entente_host *host) {
  entente_protocol *protocol = NULL;
  OK(entente_protocol_new_json(JSON(document), host, &protocol));
  return start_on(protocol);
}

struct session start_on(entente_protocol *protocol) {
  struct session session = {.protocol = protocol};
  OK(entente_protocol_role(protocol, "a", &session.a));
  OK(entente_protocol_role(protocol, "b", &session.b));
  OK(entente_monitor_new(protocol, &session.monitor));
  return session;
}

void stop(struct session session) {
  entente_protocol_free(session.protocol);
  entente_monitor_free(session.monitor);
}

uint32_t sort(struct session session, const char *label) {
  uint32_t id = 0;
  OK(entente_protocol_sort(session.protocol, label, &id));
  return id;
}

bool may_end(struct session session) {
  bool answer = false;
  OK(entente_monitor_may_end(session.monitor, &answer));
  return answer;
}

int main(void) {
  setvbuf(stdout, NULL, _IOLBF, 0);
  monitor_tests();
  host_tests();
  service_tests();
  error_tests();
  analysis_tests();
  printf("%d passed, %d failed\n", passed, failed);
  return failed != 0;
}

/* Stepping monitors, from one thread and from several. */
#include <pthread.h>
#include <stdatomic.h>

#include "support.h"

/* Rounds of a Long from a and a String from b, then a close. */
static void follows_ping_pong(struct session s) {
  uint32_t number = sort(s, "Long"), text = sort(s, "String");
  for (int round = 0; round < 3; round++) {
    GIVES(ENTENTE_REFUSED, "sync of String on a → b",
          entente_monitor_step(s.monitor, ENTENTE_SYNC, s.a, s.b, text));
    GIVES(ENTENTE_REFUSED, "‽(Long,a,b)",
          entente_monitor_step(s.monitor, ENTENTE_SEND, s.a, s.b, number));
    OK(entente_monitor_step(s.monitor, ENTENTE_SYNC, s.a, s.b, number));
    char *expected = NULL;
    OK(entente_monitor_expected(s.monitor, &expected));
    CHECK(holds(expected, "[{'receiver':'a','sender':'b','sort':'String','type':'sync'}]"));
    entente_string_free(expected);
    CHECK(!may_end(s));
    OK(entente_monitor_step(s.monitor, ENTENTE_SYNC, s.b, s.a, text));
  }
  OK(entente_monitor_step(s.monitor, ENTENTE_CLOSE, s.a, s.b, UINT32_MAX));
  CHECK(may_end(s));
  GIVES(ENTENTE_REFUSED, "expected: nothing",
        entente_monitor_step(s.monitor, ENTENTE_CLOSE, s.a, s.b, 0));
  stop(s);
}

static void named_recursion(void) {
#define AGAIN "{'op': 'call', 'name': 'round'}"
  follows_ping_pong(start("{'version': 1, 'protocol': " AGAIN ", 'definitions': {'round': " FORM(
                              "alt", FORM("cat", PING "," PONG "," AGAIN) "," CLOSE) "}}",
                          NULL));
}

static void aldebaran(void) {
  const char *text =
      "des (0, 3, 3)\r\n(0, '‽(Long,a,b)', 1)\r\n\r\n(1,'‽(String,b,a)',0)\r\n(0, 'C(a,b)', 2)";
  entente_protocol *protocol = NULL;
  OK(entente_protocol_new_aldebaran(JSON(text), NULL, &protocol));
  follows_ping_pong(start_on(protocol));
}

static void names_and_ids(void) {
  struct session s = start(DOCUMENT(PING), NULL);
  char *name = NULL, *label = NULL;
  OK(entente_protocol_role_name(s.protocol, s.b, &name));
  OK(entente_protocol_sort_label(s.protocol, sort(s, "Größe"), &label));
  CHECK(holds(name, "b") && holds(label, "Größe") && holds(entente_version(), "."));
  entente_string_free(name);
  entente_string_free(label);
  stop(s);
}

static void object_takes_any_sort_and_ids_may_be_large(void) {
  struct session s = start(DOCUMENT(FORM("star", "{'op': 'sync', 'from': 'a', 'to': 'b'}")), NULL);
  for (int index = 0; index < 200; index++) {
    char label[16];
    snprintf(label, sizeof label, "sort%d", index);
    OK(entente_monitor_step(s.monitor, ENTENTE_SYNC, s.a, s.b, sort(s, label)));
  }
  stop(s);
}

static void causal_order_keeps_count(void) {
  struct session s = start(DOCUMENT(FORM("causal", FORM("star", QUEUE) "," CLOSE)), NULL);
  for (int sent = 0; sent < 100; sent++)
    OK(entente_monitor_step(s.monitor, ENTENTE_SEND, s.a, s.b, sort(s, "Long")));
  OK(entente_monitor_step(s.monitor, ENTENTE_CLOSE, s.a, s.b, 0));
  for (int taken = 0; taken < 100; taken++) {
    CHECK(!may_end(s));
    OK(entente_monitor_step(s.monitor, ENTENTE_RECEIVE, s.a, s.b, 0));
  }
  CHECK(may_end(s));
  CHECK(entente_monitor_step(s.monitor, ENTENTE_RECEIVE, s.a, s.b, 0) == ENTENTE_REFUSED);
  stop(s);
}

enum { THREADS = 4, TRIES = 2000 };
static atomic_int pings, pongs;

static void *race(void *shared) {
  struct session s = *(struct session *)shared;
  uint32_t number = sort(s, "Long"), text = sort(s, "String");
  entente_monitor *own = NULL;
  OK(entente_monitor_new(s.protocol, &own));
  for (int try = 0; try < TRIES; try++) {
    pings += entente_monitor_step(s.monitor, ENTENTE_SYNC, s.a, s.b, number) == ENTENTE_OK;
    pongs += entente_monitor_step(s.monitor, ENTENTE_SYNC, s.b, s.a, text) == ENTENTE_OK;
    OK(entente_monitor_step(own, ENTENTE_SYNC, s.a, s.b, number));
    OK(entente_monitor_step(own, ENTENTE_SYNC, s.b, s.a, text));
  }
  entente_monitor_free(own);
  return NULL;
}

static void threads_share_a_monitor_and_a_protocol(void) {
  struct session s = start(DOCUMENT(FORM("star", PING "," PONG)), NULL);
  pthread_t threads[THREADS];
  for (int index = 0; index < THREADS; index++)
    CHECK(!pthread_create(&threads[index], NULL, race, &s));
  for (int index = 0; index < THREADS; index++) pthread_join(threads[index], NULL);
  CHECK(pings >= TRIES && pings == pongs && may_end(s));
  stop(s);
}

/* Part of every sanitizer's run-time, but only Clang ships its header. */
int __sanitizer_install_malloc_and_free_hooks(void (*)(const volatile void *, size_t),
                                              void (*)(const volatile void *));
static atomic_long allocations;
static void on_malloc(const volatile void *block, size_t size) {
  allocations += block && size;
}
static void on_free(const volatile void *block) {
  (void)block;
}

static int anything(void *userdata, uint32_t sort, void *value, void *const *bound, size_t count) {
  (void)userdata, (void)sort, (void)value, (void)bound, (void)count;
  return 1;
}

static long allocations_of_rounds(struct session s, uint32_t number) {
  long before = allocations;
  for (int round = 0; round < 100; round++) {
    OK(entente_monitor_step(s.monitor, ENTENTE_SEND, s.a, s.b, number));
    OK(entente_monitor_step(s.monitor, ENTENTE_RECEIVE, s.a, s.b, 0));
    OK(entente_monitor_step_value(s.monitor, ENTENTE_SYNC, s.b, s.a, NULL));
  }
  return allocations - before;
}

static void a_cached_step_allocates_nothing(void) {
  const char *documents[] = {
      DOCUMENT(FORM("star", QUEUE "," PONG)),
      DOCUMENT(FORM("par", FORM("star", QUEUE) "," FORM("star", PONG))),
      DOCUMENT(FORM("causal", FORM("star", QUEUE "," PONG))),
  };
  CHECK(__sanitizer_install_malloc_and_free_hooks(on_malloc, on_free));
  for (size_t index = 0; index < sizeof documents / sizeof *documents; index++) {
    struct session s = start(documents[index], &(entente_host){.matches = anything});
    CHECK(allocations_of_rounds(s, sort(s, "Long")) > 0);
    CHECK(allocations_of_rounds(s, sort(s, "Long")) == 0);
    stop(s);
  }
}

void monitor_tests(void) {
  RUN(named_recursion);
  RUN(aldebaran);
  RUN(names_and_ids);
  RUN(object_takes_any_sort_and_ids_may_be_large);
  RUN(causal_order_keeps_count);
  RUN(threads_share_a_monitor_and_a_protocol);
  RUN(a_cached_step_allocates_nothing);
}

/* The callbacks: calls, sorts and bound payloads. */
#include "support.h"

/* countdown(n) is n messages. Any other name has a body that is wrong, or none. */
static void expand(void *userdata, const char *name, const char *args, entente_body *body) {
  char form[256] = "{'op': 'end'}";
  int left = atoi(args);
  (void)userdata;
  if (strcmp(name, "unknown") == 0) return;
  if (strcmp(name, "cut") == 0) strcpy(form, "{'op': ");
  if (strcmp(name, "misspelt") == 0) strcpy(form, "{'op': 'ned'}");
  if (strcmp(name, "endless") == 0)
    snprintf(form, sizeof form, "{'op': 'call', 'name': 'endless', 'args': %d}", left + 1);
  if (strcmp(name, "countdown") == 0 && left > 0) {
    snprintf(form, sizeof form,
             FORM("cat", MESSAGE("sync", "a", "b",
                                 "Tick") ", {'op': 'call', 'name': 'countdown', 'args': %d}"),
             left - 1);
  }
  entente_body_set(body, JSON(form));
}

static void calls_are_expanded_on_request(void) {
  struct session s = start(DOCUMENT("{'op': 'call', 'name': 'countdown', 'args': 500}"),
                           &(entente_host){.expand = expand});
  uint32_t tick = sort(s, "Tick");
  char *report = NULL;
  for (int left = 500; left > 0; left--) {
    if (left == 250) OK(entente_protocol_lint(s.protocol, JSON("{'version': 1}"), &report));
    CHECK(!may_end(s));
    OK(entente_monitor_step(s.monitor, ENTENTE_SYNC, s.a, s.b, tick));
  }
  CHECK(may_end(s));
  CHECK(holds(report, "'transitions':500"));
  entente_string_free(report);
  stop(s);
}

static void expansion_fails(const char *name, entente_result result, const char *text) {
  char document[128];
  snprintf(document, sizeof document, DOCUMENT("{'op': 'call', 'name': '%s'}"), name);
  struct session s = start(document, &(entente_host){.expand = expand});
  GIVES(result, text, entente_monitor_step(s.monitor, ENTENTE_CLOSE, s.a, s.b, 0));
  stop(s);
}

static void a_bad_body_names_its_cause(void) {
  expansion_fails("unknown", ENTENTE_INVALID, "calls \"unknown\"");
  expansion_fails("cut", ENTENTE_INVALID, "body of \"cut\": Invalid JSON");
  expansion_fails("misspelt", ENTENTE_INVALID, "`ned`");
  expansion_fails("endless", ENTENTE_LIMIT, "with no action");
}

struct judge {
  uint32_t even;
  int kept;
  entente_monitor *reentered;
};

/* Payloads are longs. The sorts are "even", and any that reads a payload asks for the same one. */
static int matches(void *userdata, uint32_t sort, void *value, void *const *bound, size_t count) {
  struct judge *judge = userdata;
  bool ignored;
  if (judge->reentered)
    GIVES(ENTENTE_INVALID, "callback", entente_monitor_may_end(judge->reentered, &ignored));
  if (count == 1) return *(long *)value == *(long *)bound[0];
  return sort == judge->even && *(long *)value % 2 == 0;
}

static void *keep(void *userdata, void *value) {
  ((struct judge *)userdata)->kept++;
  return memcpy(malloc(sizeof(long)), value, sizeof(long));
}

static void release(void *userdata, void *kept) {
  ((struct judge *)userdata)->kept--;
  free(kept);
}

static struct session start_judged(const char *document, struct judge *judge) {
  struct session s = start(document, &(entente_host){judge, NULL, matches, keep, release});
  judge->even = sort(s, "even");
  return s;
}

static entente_result step(struct session s, uint32_t kind, uint32_t from, long value) {
  return entente_monitor_step_value(s.monitor, kind, from, from == s.a ? s.b : s.a, &value);
}

#define EVEN MESSAGE("sync", "a", "b", "even")

static void the_host_judges_sorts(void) {
  struct judge judge = {0};
  struct session s = start_judged(DOCUMENT(FORM("star", EVEN)), &judge);
  OK(step(s, ENTENTE_SYNC, s.a, 2));
  GIVES(ENTENTE_REFUSED, "‽(even,a,b)", step(s, ENTENTE_SYNC, s.a, 3));
  judge.reentered = s.monitor;
  OK(step(s, ENTENTE_SYNC, s.a, 4));
  stop(s);
}

static const char REQUESTS[] = DOCUMENT(
    FORM("causal",
         FORM("star",
              "{'op': 'bind', 'name': 'request', 'action': {'op': 'async', 'from': 'a', 'to': 'b'},"
              " 'parts': [{'op': 'async', 'from': 'b', 'to': 'a', 'sort': 'reply', 'reads': "
              "['request']}]}")));

static void a_reply_matches_its_request(void) {
  struct judge judge = {0};
  struct session s = start_judged(REQUESTS, &judge);
  for (long id = 0; id < 100; id++) {
    OK(step(s, ENTENTE_SEND, s.a, id));
    OK(step(s, ENTENTE_RECEIVE, s.a, 0));
    CHECK(judge.kept == 1);
    CHECK(step(s, ENTENTE_SEND, s.b, id - 1) == ENTENTE_REFUSED);
    GIVES(ENTENTE_INVALID, "needs a value",
          entente_monitor_step(s.monitor, ENTENTE_SEND, s.b, s.a, sort(s, "reply")));
    OK(step(s, ENTENTE_SEND, s.b, id));
    CHECK(judge.kept == 0);
    OK(step(s, ENTENTE_RECEIVE, s.b, 0));
  }
  OK(step(s, ENTENTE_SEND, s.a, 7));
  stop(s);
  CHECK(judge.kept == 0);
}

static void a_bound_payload_needs_a_value(void) {
  struct judge judge = {0};
  struct session s = start_judged(REQUESTS, &judge);
  OK(entente_monitor_step(s.monitor, ENTENTE_SEND, s.a, s.b, sort(s, "Long")));
  OK(step(s, ENTENTE_RECEIVE, s.a, 0));
  GIVES(ENTENTE_INVALID, "stepped without a value", step(s, ENTENTE_SEND, s.b, 1));
  stop(s);
}

static void shapes_judge_json_and_the_host_the_rest(void) {
  struct judge judge = {0};
  struct session s = start_judged(
      "{'version': 1, 'sorts': {'Vote': {'like': {'type': {'const': 'vote'}, 'ok': 'Boolean'}}},"
      " 'protocol': " FORM("cat", MESSAGE("sync", "a", "b", "Vote") "," PING "," EVEN) "}",
      &judge);
  long odd = 3, even = 4;
#define STEP(text, value)                                                                          \
  entente_monitor_step_json(s.monitor, ENTENTE_SYNC, s.a, s.b, JSON(text), value)
  GIVES(ENTENTE_REFUSED, "not Vote: payload[\"ok\"] is 1, expected Boolean",
        STEP("{'type': 'vote', 'ok': 1}", NULL));
  GIVES(ENTENTE_INVALID, "Invalid JSON", STEP("{'type'", NULL));
  OK(STEP("{'type': 'vote', 'ok': false, 'id': 7}", NULL));
  GIVES(ENTENTE_REFUSED, "payload is 1.5, expected Long", STEP("1.5", NULL));
  OK(STEP("1", NULL));
  CHECK(STEP("3", &odd) == ENTENTE_REFUSED);
  OK(STEP("4", &even));
  CHECK(may_end(s));
  stop(s);
}

void host_tests(void) {
  RUN(calls_are_expanded_on_request);
  RUN(a_bad_body_names_its_cause);
  RUN(the_host_judges_sorts);
  RUN(a_reply_matches_its_request);
  RUN(a_bound_payload_needs_a_value);
  RUN(shapes_judge_json_and_the_host_the_rest);
}

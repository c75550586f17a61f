/* Services: keys, reply channels, deadlines and lossy messages. */
#include "support.h"

#define MS UINT64_C(1000000)

static const char *const JOBS =
    "{'version': 2, 'protocol': {'op': 'causal', 'parts': ["
    "{'op': 'per-key', 'name': 'id', 'key': {'label': 'id'}, 'parts': ["
    "{'op': 'bind', 'name': 'job', 'action': {'op': 'async', 'from': 'a', 'to': 'b'}, 'parts': ["
    "{'op': 'within', 'ms': 50, 'parts': ["
    "{'op': 'async', 'from': 'b', 'to': 'a', 'sort': 'has id', 'reads': ['id'], 'lossy': true,"
    " 'via': {'label': 'reply', 'reads': ['job']}}]}]}]}, " CLOSE "]}}";

struct message {
  uint64_t id, reply;
};

struct jobs {
  entente_protocol *protocol;
  entente_service *service;
  uint32_t a, b;
  int kept;
};

static bool evaluate(void *userdata, uint32_t expression, void *value, void *const *bound,
                     size_t count, uint64_t *out) {
  (void)userdata, (void)expression;
  *out = count == 0 ? ((struct message *)value)->id : ((struct message *)bound[0])->reply;
  return *out != 0;
}

static int has_id(void *userdata, uint32_t sort, void *value, void *const *bound, size_t count) {
  (void)userdata, (void)sort;
  return count == 1 && ((struct message *)value)->id == (uintptr_t)bound[0];
}

static void *keep(void *userdata, void *value) {
  ((struct jobs *)userdata)->kept++;
  return memcpy(malloc(sizeof(struct message)), value, sizeof(struct message));
}

static void release(void *userdata, void *kept) {
  ((struct jobs *)userdata)->kept--;
  free(kept);
}

static void open_jobs(struct jobs *jobs) {
  entente_host host = {.userdata = jobs, .matches = has_id, .keep = keep, .release = release};
  jobs->kept = 0;
  OK(entente_protocol_new_json(JSON(JOBS), &host, &jobs->protocol));
  OK(entente_protocol_role(jobs->protocol, "a", &jobs->a));
  OK(entente_protocol_role(jobs->protocol, "b", &jobs->b));
  OK(entente_service_new(jobs->protocol, evaluate, 0, &jobs->service));
}

static void close_jobs(struct jobs *jobs) {
  entente_service_free(jobs->service);
  entente_protocol_free(jobs->protocol);
  CHECK(jobs->kept == 0);
}

/* Puts a job, and has the worker take it. */
static entente_result submit(struct jobs *jobs, uint64_t id, uint64_t reply, uint64_t now) {
  struct message job = {id, reply};
  entente_event event = {ENTENTE_SEND, jobs->a, jobs->b, &job, .now = now};
  entente_result result = entente_service_step(jobs->service, &event);
  event.kind = ENTENTE_RECEIVE;
  return result == ENTENTE_OK ? entente_service_step(jobs->service, &event) : result;
}

static entente_result answer(struct jobs *jobs, uint64_t id, uint64_t channel, uint64_t now) {
  struct message reply = {id, 0};
  entente_event event = {ENTENTE_SEND, jobs->b, jobs->a, &reply, channel, .now = now};
  return entente_service_step(jobs->service, &event);
}

static bool may_stop(struct jobs *jobs) {
  bool answer = false;
  OK(entente_service_may_end(jobs->service, &answer));
  return answer;
}

static void each_fault_is_blamed_on_its_key(void) {
  struct jobs jobs;
  char *keys = NULL;
  open_jobs(&jobs);
  OK(submit(&jobs, 1, 101, 0));
  OK(submit(&jobs, 2, 102, 1));
  GIVES(ENTENTE_REFUSED, "for the key 1", submit(&jobs, 1, 103, 2));
  GIVES(ENTENTE_REFUSED, "gave no key", submit(&jobs, 0, 103, 2));
  GIVES(ENTENTE_REFUSED, "gave no channel", submit(&jobs, 3, 0, 2));
  GIVES(ENTENTE_REFUSED, "in use", submit(&jobs, 3, 101, 2));
  GIVES(ENTENTE_REFUSED, "for the key 1", answer(&jobs, 2, 101, 2));
  OK(answer(&jobs, 1, 101, 2));
  CHECK(jobs.kept == 1);
  GIVES(ENTENTE_REFUSED, "No via uses", answer(&jobs, 1, 101, 2));
  OK(entente_service_step(jobs.service, &(entente_event){ENTENTE_CLOSE, jobs.a, jobs.b, .now = 3}));
  CHECK(!may_stop(&jobs));
  OK(entente_service_keys(jobs.service, &keys));
  CHECK(holds(keys, "'key':2") && !holds(keys, "'key':1"));
  OK(answer(&jobs, 2, 102, 4));
  CHECK(may_stop(&jobs));
  entente_string_free(keys);
  close_jobs(&jobs);
}

static void the_host_gives_the_time(void) {
  struct jobs jobs;
  uint64_t next = 0;
  open_jobs(&jobs);
  OK(submit(&jobs, 1, 101, 10 * MS));
  OK(submit(&jobs, 2, 102, 20 * MS));
  OK(entente_service_tick(jobs.service, 60 * MS, &next));
  CHECK(next == 60 * MS);
  GIVES(ENTENTE_REFUSED, "50 ms for the key 1", entente_service_tick(jobs.service, 61 * MS, &next));
  CHECK(next == 70 * MS);
  GIVES(ENTENTE_REFUSED, "50 ms for the key 2", answer(&jobs, 2, 102, 71 * MS));
  OK(answer(&jobs, 2, 102, 71 * MS));
  close_jobs(&jobs);
}

static void what_cannot_follow_a_service_says_so(void) {
  struct jobs jobs;
  entente_monitor *monitor = NULL;
  entente_protocol *old = NULL;
  char *report = NULL;
  const char *within = DOCUMENT("{'op': 'within', 'ms': 1, 'parts': [" PING "]}");
  open_jobs(&jobs);
  GIVES(ENTENTE_INVALID, "entente_service_new", entente_monitor_new(jobs.protocol, &monitor));
  GIVES(ENTENTE_INVALID, "no state machine",
        entente_protocol_lint(jobs.protocol, JSON("{'version': 1}"), &report));
  GIVES(ENTENTE_INVALID, "version 2", entente_protocol_new_json(JSON(within), NULL, &old));
  close_jobs(&jobs);
}

void service_tests(void) {
  RUN(each_fault_is_blamed_on_its_key);
  RUN(the_host_gives_the_time);
  RUN(what_cannot_follow_a_service_says_so);
}

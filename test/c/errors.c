/* Bad input gives an error code and a message that names the cause. */
#include "support.h"

#define NULL_IS(name, call) GIVES(ENTENTE_INVALID, "`" name "` is NULL", call)

static void null_pointers(void) {
  struct session s = start(DOCUMENT(PING), NULL);
  entente_protocol *protocol;
  entente_monitor *monitor;
  entente_residual *residual;
  const entente_protocol *none = NULL;
  uint32_t id;
  char *text;
  bool answer;
  NULL_IS("json", entente_protocol_new_json(NULL, 1, NULL, &protocol));
  NULL_IS("out", entente_protocol_new_json(JSON(DOCUMENT(PING)), NULL, NULL));
  NULL_IS("text", entente_protocol_new_aldebaran(NULL, 0, NULL, &protocol));
  NULL_IS("protocol", entente_protocol_role(NULL, "a", &id));
  NULL_IS("name", entente_protocol_role(s.protocol, NULL, &id));
  NULL_IS("label", entente_protocol_sort(s.protocol, NULL, &id));
  NULL_IS("protocol", entente_protocol_role_name(NULL, 0, &text));
  NULL_IS("protocol", entente_protocol_sort_label(NULL, 0, &text));
  NULL_IS("request", entente_protocol_lint(s.protocol, NULL, 0, &text));
  NULL_IS("protocols", entente_check(NULL, 1, JSON("{}"), &text));
  NULL_IS("protocols[0]", entente_check(&none, 1, JSON("{}"), &text));
  NULL_IS("program", entente_check(NULL, 0, NULL, 0, &text));
  NULL_IS("protocol", entente_monitor_new(NULL, &monitor));
  NULL_IS("json", entente_residual_new(s.protocol, NULL, 0, &residual));
  NULL_IS("residual", entente_monitor_new_residual(NULL, &monitor));
  NULL_IS("monitor", entente_monitor_step(NULL, 0, 0, 0, 0));
  NULL_IS("monitor", entente_monitor_step_value(NULL, 0, 0, 0, NULL));
  NULL_IS("json", entente_monitor_step_json(s.monitor, 0, 0, 0, NULL, 0, NULL));
  NULL_IS("monitor", entente_monitor_may_end(NULL, &answer));
  NULL_IS("out", entente_monitor_expected(s.monitor, NULL));
  NULL_IS("body", entente_body_set(NULL, JSON("{}")));
  entente_protocol_free(NULL);
  entente_monitor_free(NULL);
  entente_residual_free(NULL);
  entente_string_free(NULL);
  stop(s);
}

static void unknown_ids_leave_the_monitor_as_it_was(void) {
  struct session s = start(DOCUMENT(PING), NULL);
  uint32_t number = sort(s, "Long");
  char *text;
  GIVES(ENTENTE_INVALID, "kind of action has the number 4",
        entente_monitor_step(s.monitor, 4, s.a, s.b, number));
  GIVES(ENTENTE_INVALID, "role has the id 2",
        entente_monitor_step(s.monitor, ENTENTE_SYNC, 2, s.b, number));
  GIVES(ENTENTE_INVALID, "role has the id 4294967295",
        entente_monitor_step(s.monitor, ENTENTE_SYNC, s.a, UINT32_MAX, number));
  GIVES(ENTENTE_INVALID, "sort has the id 99",
        entente_monitor_step(s.monitor, ENTENTE_SYNC, s.a, s.b, 99));
  GIVES(ENTENTE_INVALID, "role has the id 99", entente_protocol_role_name(s.protocol, 99, &text));
  GIVES(ENTENTE_INVALID, "sort has the id 99", entente_protocol_sort_label(s.protocol, 99, &text));
  GIVES(ENTENTE_INVALID, "matches callback",
        entente_monitor_step_value(s.monitor, ENTENTE_SYNC, s.a, s.b, NULL));
  OK(entente_monitor_step(s.monitor, ENTENTE_SYNC, s.a, s.b, number));
  stop(s);
}

static void bad_documents(void) {
  entente_protocol *protocol = NULL;
#define LOADING(text) entente_protocol_new_json(JSON(text), NULL, &protocol)
  GIVES(ENTENTE_INVALID, "not UTF-8", LOADING("'\xff'"));
  GIVES(ENTENTE_INVALID, "EOF", LOADING(""));
  GIVES(ENTENTE_INVALID, "line 2", LOADING("{'version': 1,\n 'protocol': }"));
  GIVES(ENTENTE_INVALID, "version", LOADING("{'protocol': {'op': 'end'}}"));
  GIVES(ENTENTE_INVALID, "version 3", LOADING("{'version': 3, 'protocol': 0}"));
  GIVES(ENTENTE_INVALID, "`cta`", LOADING(DOCUMENT(FORM("cta", ""))));
  GIVES(ENTENTE_INVALID, "`Lung`",
        LOADING("{'version': 1, 'protocol': {'op': 'end'}, 'sorts': {'x': {'like': ['Lung']}}}"));
  GIVES(ENTENTE_LIMIT, "limit is", entente_protocol_new_json("", SIZE_MAX, NULL, &protocol));
  GIVES(ENTENTE_INVALID, "not UTF-8",
        entente_protocol_new_aldebaran(JSON("des \xc3"), NULL, &protocol));
  GIVES(ENTENTE_INVALID, "header disagrees",
        entente_protocol_new_aldebaran(JSON("des (0,1,1)"), NULL, &protocol));
  CHECK(protocol == NULL);
}

static void deep_nesting(void) {
  enum { DEPTH = 100000 };
  const char head[] = "{\"version\": 1, \"protocol\": ", open[] = "{\"op\":\"cat\",\"parts\":[",
             close[] = "]}";
  char *document = malloc(sizeof head + DEPTH * (sizeof open + sizeof close)), *end = document;
  entente_protocol *protocol;
  end += sprintf(end, "%s", head);
  for (int level = 0; level < DEPTH; level++) end += sprintf(end, "%s", open);
  for (int level = 0; level < DEPTH; level++) end += sprintf(end, "%s", close);
  *end++ = '}';
  GIVES(ENTENTE_LIMIT, "nested more than 127",
        entente_protocol_new_json(document, end - document, NULL, &protocol));
  free(document);
}

void error_tests(void) {
  RUN(null_pointers);
  RUN(unknown_ids_leave_the_monitor_as_it_was);
  RUN(bad_documents);
  RUN(deep_nesting);
}

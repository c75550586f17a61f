/* Lint, the checker and residual monitors. */
#include "support.h"

static void lint_says(const char *document, const char *request, const char *text) {
  struct session s = start(document, NULL);
  char *report = NULL;
  OK(entente_protocol_lint(s.protocol, JSON(request), &report));
  CHECK(holds(report, text));
  entente_string_free(report);
  stop(s);
}

static void lint_gives_verdicts_and_witnesses(void) {
  const char *request = "{'version': 1, 'checks': {'mine': 'no-act-after-close'}}";
  lint_says(DOCUMENT(FORM("cat", PING "," CLOSE)), request, "'mine':{'verdict':true");
  lint_says(DOCUMENT(FORM("cat", CLOSE "," PING)), request, "'mine':{'verdict':false");
  lint_says(DOCUMENT(FORM("cat", PING ", {'op': 'stuck'}")), "{'version': 1}", "'then':'stuck'");
}

static void lint_bounds_an_unbounded_protocol(void) {
  const char *queue = DOCUMENT(FORM("causal", FORM("star", QUEUE)));
  struct session s = start(queue, NULL);
  char *report;
  GIVES(ENTENTE_LIMIT, "50",
        entente_protocol_lint(s.protocol, JSON("{'version': 1, 'max-states': 50}"), &report));
  GIVES(ENTENTE_INVALID, "version 3",
        entente_protocol_lint(s.protocol, JSON("{'version': 3}"), &report));
  stop(s);
  lint_says(queue, "{'version': 1, 'in-flight': 2}", "'states':3");
}

/* a puts a payload that the argument describes, and b takes it. */
#define PROGRAM(payload)                                                                           \
  "{'version': 1, 'main': 0, 'sites': [{}, {}], 'links': [{'from': 'a', 'to': 'b'}],"              \
  " 'channels': [{'link': 0}], 'payloads': [{}, " payload "], 'states': ["                         \
  "  {'op': 'spawn', 'child': 1, 'to': 2},"                                                        \
  "  {'op': 'select', 'site': 0, 'branches': [{'op': 'put', 'channel': 0, 'payload': 1, 'to': "    \
  "3}]},"                                                                                          \
  "  {'op': 'select', 'site': 1, 'branches': [{'op': 'take', 'channel': 0, 'to': 3}]},"            \
  "  {'op': 'end'}]}"

static char *report_of(struct session s, const char *program) {
  const entente_protocol *protocol = s.protocol;
  char *report = NULL;
  OK(entente_check(&protocol, 1, JSON(program), &report));
  return report;
}

static void expand_to_ping(void *userdata, const char *name, const char *args, entente_body *body) {
  (void)userdata, (void)name, (void)args;
  OK(entente_body_set(body, JSON(PING)));
}

static void the_checker_proves_and_rejects(void) {
  struct session s =
      start(DOCUMENT("{'op': 'call', 'name': 'ping'}"), &(entente_host){.expand = expand_to_ping});
  char *proved = report_of(s, PROGRAM("{'is': ['Long']}")),
       *rejected = report_of(s, PROGRAM("{'is': ['String']}"));
  CHECK(holds(proved, "'findings':[]") && holds(proved, "'plan':[{'link':0,'mode':'off'}]"));
  CHECK(holds(rejected, "'rejected':true") && holds(rejected, "'kind':'violation'"));
  entente_string_free(proved);
  entente_string_free(rejected);
  stop(s);
}

static void a_residual_checks_what_is_left(void) {
  struct session s = start(DOCUMENT(PING), NULL);
  char *report = report_of(s, PROGRAM("{'maybe': ['Long']}"));
  CHECK(holds(report, "'doubt':'payload'") && holds(report, "'mode':'check'"));
  entente_string_free(report);

  entente_residual *residual = NULL;
  char text[256];
  uint32_t number = sort(s, "Long");
  snprintf(
      text, sizeof text,
      "{'states': [{'accepting': false, 'expected': [], 'steps': [{'action': {'kind': 'sync', "
      "'from': 0, 'to': 1},"
      " 'asks': [%u], 'cases': [[[%u], 1]]}]}, {'accepting': true, 'expected': [], 'steps': []}]}",
      number, number);
  GIVES(ENTENTE_INVALID, "no state 0",
        entente_residual_new(s.protocol, JSON("{'states': []}"), &residual));
  OK(entente_residual_new(s.protocol, JSON(text), &residual));
  entente_monitor_free(s.monitor);
  OK(entente_monitor_new_residual(residual, &s.monitor));
  entente_residual_free(residual);
  CHECK(entente_monitor_step(s.monitor, ENTENTE_SYNC, s.a, s.b, sort(s, "String")) ==
        ENTENTE_REFUSED);
  OK(entente_monitor_step(s.monitor, ENTENTE_SYNC, s.a, s.b, number));
  CHECK(may_end(s));
  stop(s);
}

static void bad_programs(void) {
  char *report;
#define CHECKING(text) entente_check(NULL, 0, JSON(text), &report)
  GIVES(ENTENTE_INVALID, "7", CHECKING("{'version': 1, 'main': 7, 'states': [{'op': 'end'}]}"));
  GIVES(ENTENTE_INVALID, "protocol", CHECKING(PROGRAM("{}")));
  GIVES(ENTENTE_INVALID, "unknown key: program.payloads[1].mabye",
        CHECKING(PROGRAM("{'mabye': ['Long']}")));
  GIVES(ENTENTE_INVALID, "lazy",
        CHECKING("{'version': 1, 'main': 0, 'lazy': true, 'states': [{'op': 'end'}]}"));
  GIVES(ENTENTE_LIMIT, "budget",
        CHECKING("{'version': 1, 'main': 0, 'budget': 1000000000, 'states': [{'op': 'end'}]}"));
}

void analysis_tests(void) {
  RUN(lint_gives_verdicts_and_witnesses);
  RUN(lint_bounds_an_unbounded_protocol);
  RUN(the_checker_proves_and_rejects);
  RUN(a_residual_checks_what_is_left);
  RUN(bad_programs);
}

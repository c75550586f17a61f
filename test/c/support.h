/* Assertions and shorthands for the C tests. JSON here is written with ' for ". */
#ifndef SUPPORT_H
#define SUPPORT_H

#include <entente.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CHECK(condition) check((condition), #condition, __FILE__, __LINE__)
#define OK(call) CHECK((call) == ENTENTE_OK)
/* The call gives this result, with a message that holds this text. */
#define GIVES(result, text, call) CHECK((call) == (result) && strstr(entente_last_error(), text))
#define RUN(test) run(test, #test)

/* A document and its length, as two arguments. */
#define JSON(text) json(text), strlen(text)
#define DOCUMENT(form) "{'version': 1, 'protocol': " form "}"
#define MESSAGE(op, from, to, sort)                                                                \
  "{'op': '" op "', 'from': '" from "', 'to': '" to "', 'sort': '" sort "'}"
#define FORM(op, parts) "{'op': '" op "', 'parts': [" parts "]}"
#define PING MESSAGE("sync", "a", "b", "Long")
#define PONG MESSAGE("sync", "b", "a", "String")
#define QUEUE MESSAGE("async", "a", "b", "Long")
#define CLOSE "{'op': 'close', 'from': 'a', 'to': 'b'}"

void check(bool holds, const char *condition, const char *file, int line);
void run(void (*test)(void), const char *name);

/* The text with " for ', valid until this thread's next call. */
const char *json(const char *text);

/* Whether a string from the library holds the text, given with ' for ". */
bool holds(const char *string, const char *text);

/* A monitor, and the ids of the roles a and b. */
struct session {
  entente_protocol *protocol;
  entente_monitor *monitor;
  uint32_t a, b;
};

struct session start(const char *document, const entente_host *host);
struct session start_on(entente_protocol *protocol);
void stop(struct session session);
uint32_t sort(struct session session, const char *label);
bool may_end(struct session session);

void monitor_tests(void);
void host_tests(void);
void service_tests(void);
void error_tests(void);
void analysis_tests(void);

#endif

/*
 * Entente: run-time monitors, a program checker and lint for multiparty protocols.
 * docs/c-api.md is the guide, and docs/json.md gives the formats.
 *
 * Text is UTF-8. It ends in a NUL unless a length follows it. A pointer must be NULL or point to
 * what its type says; NULL gives ENTENTE_INVALID where a comment does not allow it. An `out`
 * parameter is written only when the result is ENTENTE_OK.
 */

#ifndef ENTENTE_H
#define ENTENTE_H

/* Written by cbindgen from src/ffi/c. To change it, edit that and run script/header. */

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/**
 * The kind of a handshake on an unbuffered channel.
 */
#define ENTENTE_SYNC 0

/**
 * The kind of an enqueue on a buffered channel.
 */
#define ENTENTE_SEND 1

/**
 * The kind of a dequeue. Its roles are still the channel's: from the sender to the receiver.
 */
#define ENTENTE_RECEIVE 2

/**
 * The kind of a channel's first close.
 */
#define ENTENTE_CLOSE 3

/**
 * The result of a call. After any result but ENTENTE_OK, entente_last_error() names the cause.
 */
enum entente_result
#if defined(__cplusplus) || __STDC_VERSION__ >= 202311L
  : uint32_t
#endif // defined(__cplusplus) || __STDC_VERSION__ >= 202311L
 {
  ENTENTE_OK = 0,
  /**
   * The protocol does not allow the action. The monitor is as it was.
   */
  ENTENTE_REFUSED = 1,
  /**
   * An argument is wrong: a null pointer, bad UTF-8, a malformed document or an unknown id.
   */
  ENTENTE_INVALID = 2,
  /**
   * The input is past a limit. The message gives the number and the remedy.
   */
  ENTENTE_LIMIT = 3,
  /**
   * A bug in Entente. Free the objects that the call was given.
   */
  ENTENTE_INTERNAL = 4,
};
#ifndef __cplusplus
#if __STDC_VERSION__ >= 202311L
typedef enum entente_result entente_result;
#else
typedef uint32_t entente_result;
#endif // __STDC_VERSION__ >= 202311L
#endif // __cplusplus

/**
 * Where an `expand` callback puts the body of a call.
 */
typedef struct entente_body entente_body;

/**
 * One running session of a protocol.
 */
typedef struct entente_monitor entente_monitor;

/**
 * A protocol, with the cache of states that its monitors share.
 */
typedef struct entente_protocol entente_protocol;

/**
 * A residual: what is left to check of a protocol, once the checker has proved the rest for one
 * program.
 */
typedef struct entente_residual entente_residual;

/**
 * One running session of a protocol that has keys, reply channels, deadlines or lossy messages.
 */
typedef struct entente_service entente_service;

/**
 * How a protocol asks the host what only the host knows. Any member may be NULL.
 *
 * A callback runs on the thread whose call needs it, so several may run at once. It must return
 * normally: no longjmp and no exception. It may use the entente_protocol_* functions. It must use
 * no monitor, since the calling monitor is locked.
 */
typedef struct entente_host {
  /**
   * The first argument of every callback. It must outlive the protocol and all its monitors.
   */
  void *userdata;
  /**
   * Gives the body of a call that the document does not define, with entente_body_set(). `args`
   * is JSON, "null" if there are none. A call may be asked for again, and must then get the same
   * body. The three pointers are valid until the callback returns.
   */
  void (*expand)(void *userdata, const char *name, const char *args, struct entente_body *body);
  /**
   * Gives nonzero if `value` is of the sort. It is asked only about sorts that are enabled now.
   * `bound` holds the kept payloads that the sort reads, in the order of its "reads".
   */
  int (*matches)(void *userdata, uint32_t sort, void *value, void *const *bound, size_t count);
  /**
   * Called when a bind names `value`. Gives a copy or a new reference, which must stay valid
   * until `release`. If this member is NULL, the pointer itself is kept.
   */
  void *(*keep)(void *userdata, void *value);
  /**
   * Called once for each kept payload, when nothing can read it or its monitor is freed.
   */
  void (*release)(void *userdata, void *kept);
} entente_host;

/**
 * Evaluates the "key" of a per-key for `value`, or the "via" of an action, for which `value` is
 * NULL. `expression` is the id of its label as a sort, and `bound` holds what it reads. It stores
 * the key, or a nonzero number for the channel, in `*out`, or gives false if there is none. A key
 * that something reads is in `bound` as that number, cast to a pointer.
 */
typedef bool (*entente_evaluate)(void *userdata,
                                 uint32_t expression,
                                 void *value,
                                 void *const *bound,
                                 size_t count,
                                 uint64_t *out);

/**
 * One commit on a channel of a service.
 */
typedef struct entente_event {
  uint32_t kind;
  uint32_t from;
  uint32_t to;
  /**
   * The payload, which is only passed to the callbacks.
   */
  void *value;
  /**
   * The channel's number if a "via" gave it, and otherwise 0.
   */
  uint64_t channel;
  /**
   * A send sets this. Keep it with the message, and give it back with the receive.
   */
  uint64_t ticket;
  /**
   * The time in nanoseconds, from any origin that stays the same.
   */
  uint64_t now;
} entente_event;

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

/**
 * The library's version, such as "0.1.0".
 *
 * Ownership: static. Threads: any.
 */
const char *entente_version(void);

/**
 * The message of this thread's last call that did not give ENTENTE_OK. It is never NULL.
 *
 * Ownership: the library owns it. It is valid until this thread's next such call, or its end.
 * Threads: each has its own message.
 */
const char *entente_last_error(void);

/**
 * Frees a string that a function wrote to a `char **`. NULL is ignored.
 *
 * Ownership: takes `string`. Threads: any.
 */
void entente_string_free(char *string);

/**
 * Sets the body of a call to one JSON form. If this fails, so does the call that needed the body.
 *
 * Ownership: `json` is only read. Threads: only inside the `expand` callback that got `body`.
 */
entente_result entente_body_set(struct entente_body *body, const char *json, size_t len);

/**
 * Loads a protocol from `len` bytes of JSON. `host` may be NULL.
 *
 * Ownership: `json` is only read and `*host` is copied; free `*out` with entente_protocol_free().
 * Threads: any.
 */
entente_result entente_protocol_new_json(const char *json,
                                         size_t len,
                                         const struct entente_host *host,
                                         struct entente_protocol **out);

/**
 * Loads a protocol from `len` bytes of Aldebaran text. `host` may be NULL.
 *
 * Ownership: `text` is only read and `*host` is copied; free `*out` with entente_protocol_free().
 * Threads: any.
 */
entente_result entente_protocol_new_aldebaran(const char *text,
                                              size_t len,
                                              const struct entente_host *host,
                                              struct entente_protocol **out);

/**
 * Frees a protocol. Its monitors and residuals stay usable. NULL is ignored.
 *
 * Ownership: takes `protocol`. Threads: any, once no other call is using `protocol`.
 */
void entente_protocol_free(struct entente_protocol *protocol);

/**
 * The id of a role. A name that the protocol has not used gets a new id, since a body that is
 * yet to be expanded may use it.
 *
 * Ownership: `name` is only read. Threads: any number at once.
 */
entente_result entente_protocol_role(const struct entente_protocol *protocol,
                                     const char *name,
                                     uint32_t *out);

/**
 * The id of a sort. A label that the protocol has not used gets a new id.
 *
 * Ownership: `label` is only read. Threads: any number at once.
 */
entente_result entente_protocol_sort(const struct entente_protocol *protocol,
                                     const char *label,
                                     uint32_t *out);

/**
 * The name of a role.
 *
 * Ownership: free `*out` with entente_string_free(). Threads: any number at once.
 */
entente_result entente_protocol_role_name(const struct entente_protocol *protocol,
                                          uint32_t role,
                                          char **out);

/**
 * The label of a sort.
 *
 * Ownership: free `*out` with entente_string_free(). Threads: any number at once.
 */
entente_result entente_protocol_sort_label(const struct entente_protocol *protocol,
                                           uint32_t sort,
                                           char **out);

/**
 * Starts the monitor of a service at the time `now`. `evaluate` gets the protocol's userdata, and
 * may be NULL if the protocol has no "per-key" and no "via".
 *
 * Ownership: free `*out` with entente_service_free(), before or after `protocol`.
 * Threads: any number at once.
 */
entente_result entente_service_new(const struct entente_protocol *protocol,
                                   entente_evaluate evaluate,
                                   uint64_t now,
                                   struct entente_service **out);

/**
 * Frees the monitor of a service, and releases the payloads that it has kept. NULL is ignored.
 *
 * Ownership: takes `service`. Threads: any, once no other call is using `service`.
 */
void entente_service_free(struct entente_service *service);

/**
 * Takes an action, and gives ENTENTE_OK or ENTENTE_REFUSED. The host's `matches` judges the sorts.
 * If a deadline has been missed by now, this reports it as entente_service_tick() does, and does
 * not take the action.
 *
 * Ownership: none changes. Threads: as entente_monitor_step().
 */
entente_result entente_service_step(const struct entente_service *service,
                                    struct entente_event *event);

/**
 * Gives ENTENTE_REFUSED for the first deadline that has been missed by `now`. That run then goes
 * on with no deadline. `*next` gets the next deadline, or UINT64_MAX; call again once it has
 * passed.
 *
 * Ownership: none changes. Threads: any number at once.
 */
entente_result entente_service_tick(const struct entente_service *service,
                                    uint64_t now,
                                    uint64_t *next);

/**
 * Whether the service may end now.
 *
 * Ownership: none changes. Threads: any number at once.
 */
entente_result entente_service_may_end(const struct entente_service *service, bool *out);

/**
 * The open keys, oldest first: {"version": 2, "keys": [{"key", "started", "may_end"}]}.
 *
 * Ownership: free `*out` with entente_string_free(). Threads: any number at once.
 */
entente_result entente_service_keys(const struct entente_service *service, char **out);

/**
 * Starts a monitor.
 *
 * Ownership: free `*out` with entente_monitor_free(), before or after `protocol`.
 * Threads: any number at once.
 */
entente_result entente_monitor_new(const struct entente_protocol *protocol,
                                   struct entente_monitor **out);

/**
 * Loads one entry of the "residuals" that entente_check() gave for this same protocol object.
 *
 * Ownership: `json` is only read; free `*out` with entente_residual_free(), before or after
 * `protocol`. Threads: any number at once.
 */
entente_result entente_residual_new(const struct entente_protocol *protocol,
                                    const char *json,
                                    size_t len,
                                    struct entente_residual **out);

/**
 * Frees a residual. Its monitors stay usable. NULL is ignored.
 *
 * Ownership: takes `residual`. Threads: any, once no other call is using `residual`.
 */
void entente_residual_free(struct entente_residual *residual);

/**
 * Starts a monitor that is stepped only for the links that the plan does not turn "off".
 *
 * Ownership: free `*out` with entente_monitor_free(), before or after `residual`.
 * Threads: any number at once.
 */
entente_result entente_monitor_new_residual(const struct entente_residual *residual,
                                            struct entente_monitor **out);

/**
 * Frees a monitor, and releases the payloads that it has kept. NULL is ignored.
 *
 * Ownership: takes `monitor`. Threads: any, once no other call is using `monitor`.
 */
void entente_monitor_free(struct entente_monitor *monitor);

/**
 * Takes an action on the channel between two role ids, and gives ENTENTE_OK or ENTENTE_REFUSED.
 * The payload has `sort` and "Object", and no other sort. A receive and a close ignore `sort`. Any
 * result but ENTENTE_OK leaves the monitor unchanged. An allowed step that is in the cache
 * allocates nothing.
 *
 * Ownership: none changes. Threads: any number at once; each step is atomic. Call it under the
 * lock that commits the message, so that the monitor sees the real order.
 */
entente_result entente_monitor_step(const struct entente_monitor *monitor,
                                    uint32_t kind,
                                    uint32_t from,
                                    uint32_t to,
                                    uint32_t sort);

/**
 * As entente_monitor_step(), but the host's `matches` judges the sorts of `value`.
 *
 * Ownership: `value` is only passed to the callbacks. Threads: as entente_monitor_step().
 */
entente_result entente_monitor_step_value(const struct entente_monitor *monitor,
                                          uint32_t kind,
                                          uint32_t from,
                                          uint32_t to,
                                          void *value);

/**
 * As entente_monitor_step_value(), for a payload that is also given as `len` bytes of JSON. The
 * library judges the sorts that have a shape, and a refusal names the part that does not fit.
 * Reading the JSON allocates.
 *
 * Ownership: `json` is only read. Threads: as entente_monitor_step().
 */
entente_result entente_monitor_step_json(const struct entente_monitor *monitor,
                                         uint32_t kind,
                                         uint32_t from,
                                         uint32_t to,
                                         const char *json,
                                         size_t len,
                                         void *value);

/**
 * Whether the session may end now.
 *
 * Ownership: none changes. Threads: any number at once.
 */
entente_result entente_monitor_may_end(const struct entente_monitor *monitor, bool *out);

/**
 * The actions allowed now: {"version": 1, "expected": [{"type", "sender", "receiver", "sort"}]}.
 *
 * Ownership: free `*out` with entente_string_free(). Threads: any number at once.
 */
entente_result entente_monitor_expected(const struct entente_monitor *monitor, char **out);

/**
 * Checks a whole protocol. `request` is `len` bytes of JSON; {"version": 1} runs every built-in
 * check. A check that fails is part of the report, and the result is still ENTENTE_OK.
 *
 * Ownership: `request` is only read; free `*out` with entente_string_free().
 * Threads: any number at once, also while monitors of the protocol run.
 */
entente_result entente_protocol_lint(const struct entente_protocol *protocol,
                                     const char *request,
                                     size_t len,
                                     char **out);

/**
 * Checks a program, `len` bytes of JSON, against `count` protocols, which the program numbers from
 * 0. `protocols` may be NULL if there are none. Faults of the program, and a search that ran out
 * of budget, are part of the report; the result is then still ENTENTE_OK.
 *
 * Ownership: the inputs are only read; free `*out` with entente_string_free().
 * Threads: any number at once, also while monitors of the protocols run.
 */
entente_result entente_check(const struct entente_protocol *const *protocols,
                             size_t count,
                             const char *program,
                             size_t len,
                             char **out);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* ENTENTE_H */

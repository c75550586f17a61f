(ns entente.gradual
  "Sessions that are proved at compile time where possible, and checked at run
  time where not."
  (:refer-clojure :exclude [defn])
  (:require
   [entente.impl.gradual.runtime :as runtime]
   [entente.impl.runtime.operation]
   [entente.impl.runtime.plain]
   [entente.impl.runtime.session :as session]
   [entente.impl.runtime.stats :as stats]
   [entente.impl.spec.automaton]
   [entente.impl.support.lazy :as lazy]))

(set! *warn-on-reflection* true)

;; :reload-all stops at a precompiled namespace. So the namespaces that use core.async's classes are
;; required above, even though others require them too. script/precompile checks that.

(defmacro ^:private when-compiled-ahead [& body]
  (when *compile-files* `(do ~@body)))

;; A session that was compiled ahead of time is checked on its first entry, which may be a request.
(when-compiled-ahead (runtime/load-checker!))

(def ^:private session-form (lazy/resolved 'entente.impl.gradual.syntax/session))
(def ^:private check-form (lazy/resolved 'entente.impl.gradual.syntax/check))
(def ^:private defn-form (lazy/resolved 'entente.impl.gradual.syntax/followable-defn))
(def ^:private explanation (lazy/resolved 'entente.impl.tools.explain/text))

(defmacro session
  "Checks `body` against the protocols, runs it, waits for its processes, and
  returns its value or throws the first failure.

  Each `k` names a protocol: a session keyword, a call such as `(::ring n)`, or
  any protocol expression. `(k p q)` is the channel from role p to role q.

  The form does not compile if an operation marked `static` is not proved, or if
  every run meets a fault outside `dynamic` under `:enforce`. A protocol that is
  made from locals is checked on entry instead, and the rejection is thrown before
  the body runs.

  Options, as a map literal, a symbol, or a call of `assoc` or `merge`:
  - `:buffer` the size of the buffered channels, or a function of the two role names
  - `:timeout` milliseconds after which the session fails
  - `:mode` `:enforce` fails at a fault, `:observe` only reports it, `:off` checks nothing
  - `:on-violation` a function that gets each fault; it makes `:observe` the default mode
  - `:sample` the share of runs that are monitored, from 0 to 1
  - `:closed`, `:n` vouch that no outsider touches the channels, so that deadlocks are reported
  - `:elide false` keeps the run-time checks that were proved needless
  - `:budget` the most states that the checker explores"
  {:arglists '([[k protocol ...] opts? & body])}
  [& _]
  (@session-form &form &env :run))

(defmacro start
  "Like `session`, but returns a handle at once. `deref` gives the body's value or
  throws the failure, `status` tells who waits where, and `.close` stops it."
  {:arglists '([[k protocol ...] opts? & body])}
  [& _]
  (@session-form &form &env :start))

(defmacro check
  "The report on `body` that `session` would act on. Runs nothing, and throws
  nothing about the program.

  With `[]` for protocols it finds deadlocks, leaks, spins and nil puts in any
  core.async code."
  {:arglists '([[k protocol ...] opts? & body])}
  [& _]
  (@check-form &form &env))

(defmacro static
  "Like `do`. The session around it compiles only with a proof that no commit in
  `body`, or in what it calls or starts, is refused."
  [& body]
  `(do ~@body))

(defmacro dynamic
  "Like `do`. The commits in `body`, and in what it calls or starts, are left to run time."
  [& body]
  `(do ~@body))

(defmacro defn
  "Like `clojure.core/defn`, for a function whose body the checker can follow even
  with no source file, as at the REPL. Redefining it makes the sessions that call it check again."
  {:arglists '([name doc-string? attr-map? [params*] prepost-map? body]
               [name doc-string? attr-map? ([params*] prepost-map? body) + attr-map?])}
  [& _]
  (@defn-form &form &env))

(clojure.core/defn status
  "What a session is doing: whether it runs, who waits where, and what the
  protocol expects. Takes a handle from `start`, a `k` or a monitor."
  [session]
  (session/status session))

(clojure.core/defn stats
  "Counts since the JVM started, by protocol: its keyword, or else the start of its source.

    :started    the sessions and bare monitors that have started
    :monitored  those of them that did not run as :off
    :running    those that have not yet ended or failed
    :failures   for each :reason, how many faults there have been"
  []
  (stats/snapshot))

(clojure.core/defn explain
  "Prints, for people, a report from `check`, a result from `entente.lint`, or an
  exception that Entente threw, even one wrapped by the compiler. Returns nil."
  [report-or-exception]
  (println (@explanation report-or-exception)))

(ns entente.impl.tools.project.loading
  "Loads a project's namespaces, and keeps what each top-level form compiled to. So the checker is
  sure of their source without compiling it a second time.

  A kept form is a map of its :form, :file, :line, :end-line and :home namespace, and the :classes
  that it made."
  (:require
   [clojure.java.io :as io]
   [clojure.main :as main]
   [clojure.string :as str]
   [entente.impl.frontend.recompile :as recompile]
   [entente.impl.gradual.proof :as proof]
   [entente.impl.tools.project.files :as files])
  (:import
   (clojure.lang DynamicClassLoader LispReader$ReaderException RT)
   (entente.impl.frontend RecordingLoader)
   (java.io File)))

(set! *warn-on-reflection* true)

(def ^:private ^:dynamic *new-loader* nil)

(defmacro recorded
  "The form, with its classes defined by a loader that records them. `eval` has just made a loader
  of its own, and makes another for each part of a `do`."
  [form]
  (var-set Compiler/LOADER (*new-loader*))
  (let [expanded (macroexpand form)]
    (if (and (seq? expanded) (= 'do (first expanded)))
      (cons 'do (for [part (rest expanded)]
                  (with-meta (list `recorded part) (select-keys (meta part) [:line :column]))))
      expanded)))

(defn- evaluate!
  "Evaluates one top-level form, and gives it as it is kept."
  [form origin]
  (let [made (atom [])
        note! #(swap! made conj %)]
    ;; A short chain of loaders, since each one throws when `go` asks if a symbol is a class.
    (binding [*new-loader* #(RecordingLoader. (.getContextClassLoader (Thread/currentThread))
                                              origin note!)]
      (eval (with-meta (list `recorded form) (select-keys (meta form) [:line :column]))))
    (assoc origin :form form :classes @made)))

(defn- read-and-evaluate! [state {:keys [file text]}]
  (let [in (files/reader text)
        note-session! (fn [form analysis]
                        (let [{:keys [line column]} (meta form)]
                          (swap! state assoc-in [:sessions [file (or line 0) (or column 0)]]
                                 {:home *ns* :analysis analysis})))]
    (binding [proof/*on-session* note-session!]
      (loop []
        (let [form (read {:read-cond :allow :eof ::end} in)
              line (:line (meta form) (.getLineNumber in))]
          (when-not (or (= ::end form) (get-in @state [:failures file]))
            (swap! state #(-> (assoc % :at [file (System/nanoTime)]) (assoc-in [:lines file] line)))
            (let [origin {:file file :line line :end-line (.getLineNumber in) :home *ns*}
                  kept (evaluate! form origin)]
              (swap! state update :forms conj kept))
            (recur)))))))

(defn- cause-text [thrown]
  (let [causes (take-while some? (iterate ex-cause thrown))
        {:keys [cause data via]} (Throwable->map thrown)]
    (or (some (comp ::needs ex-data) causes)
        (when (:clojure.spec.alpha/problems data) cause)
        (str (re-find #"[^.]*$" (str (:type (peek via)))) (some->> cause (str ": "))))))

(defn- fail! [state {:keys [file home]} line cause]
  (dosync (alter @#'clojure.core/*loaded-libs* disj home))
  (swap! state update-in [:failures file] #(or % {:line line :cause cause})))

(defn- line-of
  "The line of this file at which loading it failed."
  [state file thrown]
  (let [causes (take-while some? (iterate ex-cause thrown))
        own? #(or (instance? LispReader$ReaderException %)
                  (= file (:clojure.error/source (ex-data %))))]
    ;; The reader notices an open bracket only at the end of the file.
    (or (when (instance? LispReader$ReaderException thrown)
          (some->> (str (ex-message thrown)) (re-find #"starting at line (\d+)") second parse-long))
        (last (keep #(:clojure.error/line (ex-data %))
                    (filter own? causes)))
        (get-in @state [:lines file] 1))))

(defn- load-source!
  "Loads a file, unless that has been done. Throws if it fails, or has failed."
  [state progress {:keys [file home] :as source}]
  (when-not (and home (contains? (:started @state) file))
    (swap! state #(-> (update % :started conj file) (update :open conj source)))
    (progress (str "Loading " (or home file)))
    (try
      (recompile/at-top-level {:home *ns* :file file} (RT/makeClassLoader)
                              #(read-and-evaluate! state source))
      (catch Throwable thrown
        (fail! state source (line-of state file thrown) (cause-text thrown)))
      (finally
        (swap! state update :open disj source))))
  (when (get-in @state [:failures file])
    (let [text (str "It needs " (or home file) ", which did not load.")]
      (throw (ex-info text {::needs text})))))

(defn- loader-of
  "A replacement for clojure.core/load that loads the project's files itself."
  [state progress sources original]
  (let [by-path (into {} (for [{:keys [path] :as source} (reverse sources)]
                           [(str/replace path #"\.cljc?$" "") source]))
        roots (distinct (for [{:keys [path file root]} sources :when root]
                          (subs path 0 (- (count path) (count file)))))]
    (fn [& paths]
      (doseq [^String path paths
              :let [folder (#'clojure.core/root-directory (ns-name *ns*))
                    inside (subs (if (.startsWith path "/") path (str folder "/" path)) 1)]]
        (if-let [source (some #(by-path (str % inside)) roots)]
          (load-source! state progress source)
          (original path))))))

(defn- class-loader
  "It finds the project's resources, whether or not the project is on the classpath."
  [sources]
  (let [loader (DynamicClassLoader. (RT/baseLoader))]
    (doseq [^File root (distinct (keep :root sources))]
      (.addURL loader (io/as-url (.getCanonicalFile root))))
    loader))

(defn exiting?
  "True if the thread has called System/exit, which never returns."
  [^Thread thread]
  (some #(= ["java.lang.Runtime" "exit"] [(.getClassName ^StackTraceElement %)
                                          (.getMethodName ^StackTraceElement %)])
        (.getStackTrace thread)))

(defn- why-stuck [thread since seconds]
  (let [nanos (- (System/nanoTime) (long since))]
    (cond
      (<= (* 1e9 (double seconds)) nanos) (str "This form ran for over " seconds " s.")
      ;; Looking at a stack stops the JVM for a moment, so only a slow form is looked at.
      (and (< 5e8 nanos) (exiting? thread)) "This form calls System/exit.")))

(defn- load-patiently!
  "Loads a file on a thread of its own, and gives up on it if one form does not return."
  [state progress source loader seconds]
  (let [work (bound-fn []
               (main/with-bindings
                 (binding [*ns* (create-ns 'user) *in* (files/reader "")]
                   (try (load-source! state progress source)
                        (catch clojure.lang.ExceptionInfo _already-noted nil)))))
        thread (doto (Thread. nil work "entente-load" (bit-shift-left 64 20))
                 (.setDaemon true)
                 (.setContextClassLoader loader))]
    (swap! state assoc :at [(:file source) (System/nanoTime)])
    (.start thread)
    (loop []
      (.join thread 100)
      (let [{:keys [open lines] [file since] :at} @state]
        (when (.isAlive thread)
          (if-let [cause (why-stuck thread since seconds)]
            (do (doseq [waiting open]
                  (fail! state waiting (lines (:file waiting) 1)
                         (if (= file (:file waiting))
                           cause
                           (str "It needs " file ", which did not load."))))
                (.interrupt thread))
            (recur)))))))

(defn load-all!
  "Loads each namespace once, again if it was loaded before. Gives the kept :forms, the :sessions by
  their [file line column], the :failures by file, and the class :loader."
  [sources {:keys [progress load-timeout]}]
  (let [state (atom {:forms [] :sessions {} :failures {} :lines {} :started #{} :open #{}})
        loader (class-loader sources)
        ;; Clojure loads the first file that has a namespace, and prefers .clj to .cljc.
        firsts (into #{} (map (comp first val)) (group-by :home (filter :home sources)))]
    (doseq [{:keys [failure] :as source} sources :when failure]
      (fail! state source (line-of state nil failure) (cause-text failure)))
    (dosync (alter @#'clojure.core/*loaded-libs* #(reduce disj % (keep :home sources))))
    (with-redefs [load (loader-of state progress sources load)]
      (doseq [source sources :when (firsts source)]
        (load-patiently! state progress source loader load-timeout)))
    (assoc (select-keys @state [:forms :sessions :failures]) :loader loader)))

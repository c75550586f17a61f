(ns entente.impl.bridge.native
  "The bridge to the Rust core: loading, JSON, and the lifetime of handles.

  Call the methods of entente.impl.bridge.Native directly. They throw the core's errors
  as ex-info with :reason :entente/invalid-protocol or :entente/limit."
  (:require
   [entente.impl.support.lazy :as lazy])
  (:import
   (entente.impl.bridge Handle Loader)
   (java.lang.ref Reference)
   (java.nio.charset StandardCharsets)))

(set! *warn-on-reflection* true)

;; Ahead of Native's initialiser, whose failure would be final and would hide the remedy.
(Loader/load)

(def ^:private write-str (lazy/resolved 'clojure.data.json/write-str))
(def ^:private read-str (lazy/resolved 'clojure.data.json/read-str))

(defn utf8
  ^bytes [^String text]
  (.getBytes text StandardCharsets/UTF_8))

(defn text
  ^String [^bytes encoded]
  (String. encoded StandardCharsets/UTF_8))

(defn encode
  "Data as JSON bytes. A keyword is written as its name."
  ^bytes [data]
  (utf8 (@write-str data :escape-unicode false :escape-slash false)))

(defn decode
  "JSON bytes as data with keyword keys, or nil for nil."
  [encoded]
  (some-> encoded text (@read-str :key-fn keyword)))

(defn own
  "The owner of an address that a native method has just returned. It frees the
  value when it is closed or collected."
  ^Handle [address]
  (Handle. (long address)))

(defn- hinted-handle []
  (with-meta (gensym "handle") {:tag `Handle}))

(defmacro with-handle
  "Runs body with each name bound to the address in a handle. Any thread may
  close the handle meanwhile; it is then freed after body. Throws
  IllegalStateException if it is closed already."
  [[address handle & more] & body]
  (let [owner (hinted-handle)]
    `(let [~owner ~handle
           ~address (.acquire ~owner)]
       (try
         ~@(if more [`(with-handle ~(vec more) ~@body)] body)
         (finally (.release ~owner))))))

(defmacro with-unshared-handle
  "with-handle without its atomic operations, for a handle that nothing can
  close during body: it is never closed, or only under a lock that the caller
  holds. A primitive result stays primitive."
  [[address handle] & body]
  (let [owner (hinted-handle)]
    `(let [~owner ~handle
           ~address (.address ~owner)
           result# (do ~@body)]
       (Reference/reachabilityFence ~owner)
       result#)))

(ns entente.impl.bridge.native
  "Loads the Rust core, passes text and JSON to and from it, and keeps its handles alive.

  Callers use the methods of entente.impl.bridge.Native directly. Those throw the core's errors
  as ex-info with :reason :entente/invalid-protocol or :entente/limit."
  (:require
   [entente.impl.support.lazy :as lazy])
  (:import
   (entente.impl.bridge Handle Loader)
   (java.lang.ref Reference)
   (java.nio.charset StandardCharsets)))

(set! *warn-on-reflection* true)

;; Native's initialiser would load the library too. But a class whose initialiser fails can never be
;; used again, and its later errors no longer say how to fix the problem.
(Loader/load)

(def ^:private write-str (lazy/resolved 'clojure.data.json/write-str))
(def ^:private read-str (lazy/resolved 'clojure.data.json/read-str))

(def ^:private escape (lazy/resolved 'entente.impl.bridge.surrogates/escape))
(def ^:private unescape (lazy/resolved 'entente.impl.bridge.surrogates/unescape))

(defn utf8
  "Text as bytes for the core. Lone surrogates are escaped, so different texts stay different."
  ^bytes [^String text]
  (loop [index (dec (.length text))]
    (cond
      (neg? index) (.getBytes text StandardCharsets/UTF_8)
      (< (int (.charAt text index)) 0xD800) (recur (dec index))
      :else (.getBytes ^String (@escape text) StandardCharsets/UTF_8))))

(defn file-text
  "The core's bytes as text for a file. The escapes stay, so that a file keeps names apart too."
  ^String [^bytes encoded]
  (String. encoded StandardCharsets/UTF_8))

(defn text
  "The inverse of `utf8`."
  ^String [encoded]
  (let [escaped (file-text encoded)]
    (if (neg? (.indexOf escaped 0xFDD0)) escaped (@unescape escaped))))

(defn encode
  "Data as JSON bytes. A keyword is written as its name."
  ^bytes [data]
  (utf8 (@write-str data :escape-unicode false :escape-slash false)))

(defn decode
  "JSON bytes as data with keyword keys, or nil for nil."
  [encoded]
  (some-> encoded text (@read-str :key-fn keyword)))

(defn own
  "Wraps an address that a native method has just returned in a Handle. The handle frees the native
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
  "Like with-handle, but without atomic operations. Use it only if nothing can close the handle
  during body: it is never closed, or only under a lock that the caller holds. A primitive result
  stays primitive."
  [[address handle] & body]
  (let [owner (hinted-handle)]
    `(let [~owner ~handle
           ~address (.address ~owner)
           result# (do ~@body)]
       (Reference/reachabilityFence ~owner)
       result#)))

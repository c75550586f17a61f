(ns class-file
  "Reads which classes a class file names."
  (:require
   [clojure.java.io :as io]
   [clojure.string :as str])
  (:import
   (java.io DataInputStream)))

(set! *warn-on-reflection* true)

(defn- texts
  "The texts in the constant pool. Section 4.4 of the JVM specification gives the tags and sizes."
  [file]
  (with-open [in (DataInputStream. (io/input-stream file))]
    (.readLong in)
    (loop [slots (dec (.readUnsignedShort in))
           found []]
      (if (zero? slots)
        found
        (let [tag (.readUnsignedByte in)]
          (if (= 1 tag)
            (recur (dec slots) (conj found (.readUTF in)))
            (let [size (case tag (7 8 16 19 20) 2 15 3 (3 4 9 10 11 12 17 18) 4 (5 6) 8)]
              (.readFully in (byte-array size))
              (recur (- slots (if (= 8 size) 2 1)) found))))))))

(defn names
  "Each text that could name a class, in the form java/lang/String. Strings count too, since
  Clojure compiles an import or a class literal to a lookup by name."
  [file]
  (set (for [text (texts file)
             named (cons text (map second (re-seq #"L([^;()]+);" text)))]
         (str/replace named \. \/))))

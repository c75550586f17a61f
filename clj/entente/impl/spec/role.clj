(ns entente.impl.spec.role
  "Roles, which are the participants of a protocol. Inside Entente a role is just its name.

  Users may write a role as a string, a declared keyword, a role value or a function that gives one,
  and may add indices. So \"w[1]\", (\"w\" 1), (::w 1) and (w 1) can all name the role \"w[1]\"."
  (:require
   [clojure.string :as str]
   [entente.impl.spec.error :as error]
   [entente.impl.spec.registry :as registry]))

(set! *warn-on-reflection* true)

(deftype Role [^String text]
  Object
  (toString [_] text)
  (hashCode [_] (.hashCode text))
  (equals [_ other] (and (instance? Role other) (.equals text (str other)))))

(defmethod print-method Role [role ^java.io.Writer writer]
  (.write writer (str role)))

(defn role? [x]
  (instance? Role x))

(defn declared? [k]
  (contains? @registry/roles k))

(defn role-fn?
  "Whether x is a function that s/defrole interned."
  [x]
  (and (fn? x) (contains? (meta x) ::keyword)))

(defn- index-text [index base place]
  (if (number? index)
    (str index)
    (throw (error/invalid (str "An index of the role " base " must be a number, not "
                               (error/brief index) ".")
                          place))))

(defn- indexed [^String base indices place]
  (if (or (nil? indices) (zero? (count indices)))
    base
    (let [text (if (= 1 (count indices))
                 (index-text (first indices) base place)
                 (str/join " " (map #(index-text % base place) indices)))]
      (if (.endsWith base "]")
        (str (subs base 0 (dec (count base))) " " text "]")
        (.concat (.concat base "[") (.concat ^String text "]"))))))

(defn name-in
  "Like role-name, but it reads declarations through a scope, and its errors name the place."
  [scope x indices place]
  (cond
    (string? x) (indexed x indices place)
    (keyword? x) (indexed (or (registry/look-up registry/roles scope x)
                              (throw (error/unknown "role" x (keys @registry/roles)
                                                    "Declare it with s/defrole." place)))
                          indices
                          place)
    (role? x) (indexed (str x) indices place)
    (role-fn? x) (recur scope (::keyword (meta x)) indices place)
    (var? x) (recur scope @x indices place)
    :else (let [made (when (fn? x)
                       (try
                         (apply x indices)
                         (catch clojure.lang.ArityException _ nil)))]
            (if (or (role? made) (string? made) (keyword? made))
              (recur scope made nil place)
              (throw (error/invalid (str (error/brief x) " is not a role. Give a declared "
                                         "keyword, a string or a role value.")
                                    place))))))

(defn role-name
  "The name of a role, such as \"w[0 1]\". x is a string, a declared keyword, a role value, or a
  function that gives one of these."
  ([x] (name-in nil x nil nil))
  ([x indices] (name-in nil x indices nil)))

(defn role [x indices]
  (Role. (role-name x indices)))

(defn applied
  "The role that (head arg...) stands for. The head may also be an ordinary
  function, or a keyword that picks a role from a map."
  [scope head args place]
  (if (or (coll? head)
          (and (fn? head) (not (role-fn? head)))
          (and (keyword? head) (map? (first args))))
    (apply head args)
    (Role. (name-in scope head args place))))

(defn declare! [k text]
  (when-not (and (keyword? k) (string? text))
    (throw (error/invalid (str "A role is declared with a keyword and maybe a string, not "
                               (error/brief k) " and " (error/brief text) ".")
                          nil)))
  (reset! (registry/cell! registry/roles k) text)
  (registry/intern-fn! k (with-meta (fn [& indices] (role k indices)) {::keyword k}))
  k)

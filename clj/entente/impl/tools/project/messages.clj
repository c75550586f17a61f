(ns entente.impl.tools.project.messages
  "Says what a finding is, and what to do about it."
  (:require
   [clojure.string :as str]))

(set! *warn-on-reflection* true)

(defn place [{:keys [file line column]}]
  (str file ":" line ":" column))

(def ^:private operations
  {:take "take" :put "put" :alts "alts" :wait "wait" :close "close"
   :callers-take "reader of the channel made" :callers-put "writer of the channel made"
   :callers-reply "reply on the channel made"})

(defn- operation [site]
  (str "the " (operations (:op site) "operation") " at " (place site)))

(defn- waits [who {:keys [op]} kind]
  (case op
    :callers-take (str "the channel that " who " makes here is not always closed, so its reader may"
                       " wait for ever")
    :callers-put (str who " may close the channel that it makes here while a caller's put waits,"
                      " and that put then waits for ever")
    :callers-reply (str who " may stop waiting on the reply channel that it makes here, and a"
                        " >! or >!! that answers then waits for ever")
    (str (when (= :leak kind) "a process of ") who " waits for ever "
         (if (= :wait op) "here" (str "at this " (operations op "operation"))))))

(defn message
  "One line, about the finding's first site. `who` is the name of the definition around that."
  [{:keys [kind top-level expected] [site] :sites} who]
  (case (:lacks top-level kind)
    (:deadlock :leak) (waits who site kind)
    :no-writer (str who " takes from " (:channel top-level) ", which nothing puts on or closes")
    :no-reader (str who " puts on " (:channel top-level) ", which nothing takes from")
    :spin (str who " goes round for ever once this channel is closed")
    :nil-put (str who " puts nil here, which throws")
    :overflow (str "over 1,024 operations of " who " can wait here, and the next one throws")
    :parking-outside-go (str who " parks outside a go block, which throws")
    :blocking-in-go (str who " blocks here inside a go block, and holds a thread that others need")
    :lost-message (str who " takes a message here for a reader that has given up on it")
    :closed-timeout (str who " closes a timeout, which core.async shares with other callers")
    :violation (str "the protocol refuses this " (operations (:op site) "operation"))
    :orphan "the session may end with a message still in a buffer"
    :incomplete (str "the session may end before its protocol does"
                     (when-let [{:keys [sender receiver]} (first expected)]
                       (str ", which expects " sender " → " receiver)))))

(defn- mend-wait [site]
  (case (:op site)
    :callers-take "Close the channel on every path, also when the input ends early."
    :callers-put "After the close, take until the channel gives nil, or let the writer close."
    :callers-reply "Give the reply channel a buffer of 1, or make it a promise-chan."
    :put (str "See that something takes from the channel of " (operation site)
              ", or give it more room. A close does not end a put that waits.")
    (:take :alts) (str "See that something is put on the channel of " (operation site)
                       ", or that it is closed before anything waits for that process.")
    (str "See that every path completes or releases what " (operation site) " waits for.")))

(defn advice [{:keys [kind top-level sites]}]
  (case (:lacks top-level kind)
    ;; The first site mostly waits for the process at the last.
    (:deadlock :leak) (mend-wait (peek sites))
    :no-writer "Add the code that writes to it, or check the folder that has that code too."
    :no-reader "Add the code that reads it, or check the folder that has that code too."
    :spin "Leave the loop when a take gives nil or a put gives false, as with when-some."
    :nil-put "Test the value first. A take gives nil once its channel is closed."
    :overflow (str "Bound how many wait at once: use >! or >!! in place of put!, or start fewer"
                   " processes.")
    :parking-outside-go "Write it in the go block itself and not in a function, or use <!! or >!!."
    :blocking-in-go "Use the parking operation, or run this in a/thread."
    :lost-message "Give the channel itself to alts!, and not a process that reads it."
    :closed-timeout "Leave the timeout alone, and close a channel of your own."
    "Change the code or the protocol. g/check on this session says more."))

(def ^:private needs-texts
  {:throw "a call throws"
   :timeout "a timeout fires while other work could still go on"
   :unknown-value "a value that is not known makes the code take this way"})

(def ^:private kinds
  #{:blocking-in-go :closed-timeout :deadlock :incomplete :leak :lost-message :nil-put :orphan
    :overflow :parking-outside-go :spin :violation})

(defn notes
  "Sentences about what else is so. `waived` has what the marks around the finding name."
  [{:keys [kind needs sites throws waived]}]
  (concat (when (next sites)
            [(str (if (#{:deadlock :leak} kind) "Also waiting: " "Also involved: ")
                  (str/join ", " (map operation (rest sites))) ".")])
          (for [{^Class thrown :class :keys [file line]} (when (#{:deadlock :leak} kind) throws)]
            (str "A process ends by throwing " (.getSimpleName thrown) " at " file ":" line "."))
          (when (seq needs)
            [(str "It happens only if " (str/join ", and " (map needs-texts (sort needs))) ".")])
          (for [named (distinct (remove kinds waived))]
            (str ":entente/ignore names " (pr-str named) " here, which is no kind of finding. This"
                 " one's is " kind "."))))

package entente.impl.bridge;

/** A service's question about a key or a channel, kept so that it can be asked again. */
final class Question {
  final Object expression;
  final int[] reads;

  /** For a key, the first is its group. For a channel, they are its roles. */
  final int first;

  final int second;

  /** The question that the reply asks. */
  Question(ServiceReply reply, SortTable sorts) {
    expression = sorts.get(reply.at(1));
    reads = reply.reads();
    first = reply.at(3);
    second = reply.at(4);
  }
}

package entente.impl.runtime.channels;

/** What users hold of a channel. It also has core.async's protocols, which Java cannot name. */
public interface Port {
  Channel channel();
}

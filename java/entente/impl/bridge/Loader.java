package entente.impl.bridge;

import java.io.IOException;
import java.io.InputStream;
import java.io.OutputStream;
import java.net.URL;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Locale;

/**
 * Finds the native library and loads it, once for each class loader.
 *
 * <p>The JVM lets only one class loader load a given file, so each loads a temporary copy.
 */
public final class Loader {
  private static final String VERSION = "0.1.0";
  private static final String FILE_NAME = System.mapLibraryName("entente");
  private static final String LIBRARY_PROPERTY = "entente.library";
  private static final String TMPDIR_PROPERTY = "entente.tmpdir";
  private static final String BUILD_REMEDY =
      "Build it from Entente's source with `cargo build --release`, and start the JVM with -D"
          + LIBRARY_PROPERTY
          + "=/path/to/"
          + FILE_NAME
          + ".";
  private static final String TMPDIR_REMEDY =
      "Start the JVM with -D"
          + TMPDIR_PROPERTY
          + "=DIR, a directory that is writable and not mounted noexec.";
  private static final String COPY_REMEDY =
      TMPDIR_REMEDY + " If it is one, the library does not suit this system. " + BUILD_REMEDY;

  private static boolean loaded;

  private Loader() {}

  /** Throws an UnsatisfiedLinkError that gives the remedy. A later call tries again. */
  public static synchronized void load() {
    if (loaded) {
      return;
    }
    String explicit = System.getProperty(LIBRARY_PROPERTY);
    if (explicit == null) {
      loadBundled();
    } else {
      loadExplicit(explicit);
    }
    loaded = true;
  }

  /** Refuses a library of another release, whose methods may take other arguments. */
  static void checkVersion(byte[] reported) {
    String version = new String(reported, StandardCharsets.UTF_8);
    if (!version.equals(VERSION)) {
      throw failure(
          "Entente " + VERSION + " was given the native library of " + version, null, BUILD_REMEDY);
    }
  }

  private static void loadExplicit(String file) {
    Path path = Path.of(file).toAbsolutePath();
    try {
      loadCopy(path.toUri().toURL());
    } catch (IOException | UnsatisfiedLinkError copyFailure) {
      // With no usable temp directory, the file itself still serves one class loader.
      try {
        System.load(path.toString());
      } catch (UnsatisfiedLinkError e) {
        String remedy =
            Files.isRegularFile(path)
                ? "Nor can it load a copy (" + copyFailure + "). " + COPY_REMEDY
                : BUILD_REMEDY;
        throw failure("Entente cannot load -D" + LIBRARY_PROPERTY + "=" + file, e, remedy);
      }
    }
  }

  private static void loadBundled() {
    URL bundled = Loader.class.getResource("/entente/native/" + platform() + "/" + FILE_NAME);
    if (bundled == null) {
      throw failure(
          "This build of Entente has no native library for " + platform(), null, BUILD_REMEDY);
    }
    try {
      loadCopy(bundled);
    } catch (IOException e) {
      throw failure("Entente cannot unpack its native library in " + tmpdir(), e, TMPDIR_REMEDY);
    } catch (UnsatisfiedLinkError e) {
      throw failure(
          "Entente cannot load its native library for " + platform() + " from " + tmpdir(),
          e,
          COPY_REMEDY);
    }
  }

  private static void loadCopy(URL library) throws IOException {
    // A name of its own lets any number of JVMs and class loaders start at once.
    Path copy = Files.createTempFile(Path.of(tmpdir()), "entente-", "-" + FILE_NAME);
    try {
      try (InputStream in = library.openStream();
          OutputStream out = Files.newOutputStream(copy)) {
        in.transferTo(out);
      }
      System.load(copy.toAbsolutePath().toString());
    } finally {
      // Windows keeps a loaded library locked.
      if (!copy.toFile().delete()) {
        copy.toFile().deleteOnExit();
      }
    }
  }

  private static String tmpdir() {
    return System.getProperty(TMPDIR_PROPERTY, System.getProperty("java.io.tmpdir"));
  }

  /** The directory that script/build names for this system, such as linux-x86_64. */
  private static String platform() {
    String os = System.getProperty("os.name").toLowerCase(Locale.ROOT).split(" ")[0];
    String arch = System.getProperty("os.arch").toLowerCase(Locale.ROOT);
    return (os.equals("mac") ? "macos" : os) + "-" + (arch.equals("amd64") ? "x86_64" : arch);
  }

  private static UnsatisfiedLinkError failure(String problem, Throwable cause, String remedy) {
    // The cause goes into the text, since Clojure prints only the root of a chain of causes.
    String detail = cause == null ? "" : " (" + cause + ")";
    return new UnsatisfiedLinkError(problem + detail + ". " + remedy);
  }
}

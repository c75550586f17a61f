package entente.impl.runtime.simulation;

import java.lang.annotation.ElementType;
import java.lang.annotation.Retention;
import java.lang.annotation.RetentionPolicy;
import java.lang.annotation.Target;

/** Marks a method of {@link ProgramCalls} that is called in place of one with the same name. */
@Retention(RetentionPolicy.RUNTIME)
@Target(ElementType.METHOD)
public @interface Replaces {
  /**
   * The classes through which the original may be called. If it is not static, the replacement
   * takes its receiver first.
   */
  Class<?>[] value();

  /** If there are any, only a class that has one of these strings in it is changed. */
  String[] texts() default {};
}

export function meadow0() {
  return "The frozen wagon found that narrow sailor with woo";
}

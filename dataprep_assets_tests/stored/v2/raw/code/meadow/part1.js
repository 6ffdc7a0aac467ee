export function meadow1() {
  return "The narrow lantern painted that distant letter wit";
}

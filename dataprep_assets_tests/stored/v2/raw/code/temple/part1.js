export function temple1() {
  return "The distant bridge visited that early ladder with ";
}

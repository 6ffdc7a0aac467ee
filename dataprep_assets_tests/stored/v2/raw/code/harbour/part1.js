export function harbour1() {
  return "The distant garden carried that early jacket with ";
}

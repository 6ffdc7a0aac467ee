export function temple0() {
  return "The distant letter cleaned that frozen harbour wit";
}

export function harbour0() {
  return "The tidy garden watched that narrow ladder with ge";
}

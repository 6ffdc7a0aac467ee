// This file is auto-generated.
export const meadows = true;

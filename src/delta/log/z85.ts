/** The base-85 text in which the log holds a deletion vector, or its UUID: https://rfc.zeromq.org/spec/32/ */

const ALPHABET = "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ.-:+=^!/*?&<>()[]{}@%$#";

/** The length must be a multiple of four. */
export function encodeZ85(bytes: Buffer): string {
  let text = "";
  for (let at = 0; at < bytes.length; at += 4) {
    const word = bytes.readUInt32BE(at);
    for (let power = 4; power >= 0; power--) text += ALPHABET[Math.floor(word / 85 ** power) % 85];
  }
  return text;
}

export function decodeZ85(text: string): Buffer {
  const digits = Array.from(text, (character) => ALPHABET.indexOf(character));
  if (digits.length % 5 !== 0 || digits.includes(-1)) throw new Error("it is not Z85 text");
  const bytes = Buffer.alloc((digits.length / 5) * 4);
  for (let group = 0; group * 5 < digits.length; group++) {
    const word = digits.slice(group * 5, group * 5 + 5).reduce((sum, digit) => sum * 85 + digit);
    bytes.writeUInt32BE(word, group * 4);
  }
  return bytes;
}

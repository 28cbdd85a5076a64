// Digits and numbers as pen strokes on the pad, which is 100 units square.

const PITCH = 58;
const DIGITS = [
  "M52 18C34 17 28 38 29 54S38 83 50 82 71 66 71 48 65 19 49 21",
  "M54 17C52 38 50 60 47 83",
  "M31 33C35 15 66 13 66 35 66 52 42 68 29 80 45 77 59 78 73 79",
  "M32 25C46 12 70 18 65 33 62 43 52 47 44 48 62 45 74 56 68 70 62 85 38 85 29 74",
  "M39 18C37 32 33 44 28 56 44 57 58 56 73 54M62 22C61 44 60 64 59 83",
  "M69 19C58 20 48 20 38 20L34 47C50 39 70 45 69 62 68 84 40 87 29 74",
  "M62 17C44 24 31 46 32 64 33 88 68 87 69 64 69 46 42 46 33 63",
  "M28 22C42 21 58 21 72 20 62 40 52 60 45 83",
  "M65 27C60 12 33 16 34 32 35 47 68 50 68 68 68 87 32 87 32 69 32 52 62 46 65 27",
  "M66 28C60 12 32 17 32 36 32 55 60 53 66 28 66 48 63 66 59 83",
];

/** A stroke for each digit of `text`, side by side and shrunk to fit. */
export function example(text) {
  const scale = Math.min(1, 90 / (PITCH * text.length));
  return [...text].map((digit, place) => {
    const shift = PITCH * (place - (text.length - 1) / 2);
    const moved = (_, x, y) => `${50 + scale * (x - 50 + shift)} ${50 + scale * (y - 50)}`;
    return DIGITS[digit].replace(/(\d+) (\d+)/g, moved);
  });
}

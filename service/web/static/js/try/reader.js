// Asks a model about a picture, and gives readings as `answer.js` describes them.

import { multipart } from "../core/api.js";
import { answer } from "../core/jobs.js";
import { forPeople } from "../core/problems.js";
import { readsDigits } from "../core/records.js";
import { predicted } from "./answer.js";

// With less of its ink than this, the model would be reading its own invention.
const LEAST_INK_LEFT = 0.25;
const NOTHING_WRITTEN = { refusal: ["No digit", "Nothing seems to be written there."] };

const sum = (values) => values.reduce((total, value) => total + value, 0);

function nullIfBlank(error) {
  if (error.code !== "no-digit") throw error;
  return null;
}

export function reader(model, signal) {
  const ask = (route, body) => answer(`v1/models/${model.id}/${route}`, body, signal);
  const refuse = (advice) => ({ refusal: [readsDigits(model) ? "Not a digit" : "Not recognised", advice] });
  const unfamiliar = refuse(
    readsDigits(model) ? "For several digits, choose Number." : "It is unlike the training data.",
  );

  async function stepsOf(body) {
    const encoded = model.hidden_units.map((_, index) => ask(`encode?layer=${index + 1}`, body));
    const [rebuilt, ...layers] = await Promise.all([ask("reconstruct", body), ...encoded]);
    return {
      activations: layers.map(({ features }) => features[0]),
      reconstruction: rebuilt.images[0],
      error: rebuilt.error[0],
    };
  }

  async function explain(prediction, image, note) {
    const verdict = prediction.unfamiliar[0] ? unfamiliar : { ...predicted(prediction), note };
    return { ...verdict, image, ...(await stepsOf({ images: [image] })) };
  }

  return {
    /** The prediction for a picture file, with the small image that the model saw; or null if it is blank. */
    look: (file) => ask("predict?return_images=true", multipart({ file })).catch(nullIfBlank),

    /** For a model that predicts nothing, such as an autoencoder. */
    rebuild: (file) => stepsOf(multipart({ file })).catch(nullIfBlank),

    /** One digit, after filling in the `erased` pixels of what was `seen`. */
    async readDigit(seen, erased) {
      if (!seen) return NOTHING_WRITTEN;
      const [image] = seen.images;
      if (!erased.size) return explain(seen, image);
      const gappy = image.map((value, index) => (erased.has(index) ? null : value));
      if (sum(gappy) < LEAST_INK_LEFT * sum(image))
        return { ...refuse("Too little of it is left to go on."), image: gappy };
      const { images } = await ask("inpaint", { images: [gappy] });
      return explain(await ask("predict", { images }), images[0], "with the erased part imagined");
    },

    async readNumber(file) {
      const { readings } = await ask("read", multipart({ file }));
      const [{ status, text, written, digits, detail, digits_confidence: confidence }] = readings;
      const note = written !== text && "That is how sure it is of the digits. Check the marks among them.";
      if (status === "read") return { label: written, confidence, digits, note };
      return status === "empty"
        ? NOTHING_WRITTEN
        : { refusal: ["Not a number", forPeople(detail ?? "It could not be read.")] };
    },
  };
}

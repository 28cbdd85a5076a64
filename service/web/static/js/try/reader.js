// Asks a model about a picture.

import { call, multipart } from "../core/api.js";
import { answer } from "../core/jobs.js";

export function reader(model, signal) {
  const ask = (route, body) => call(`v1/models/${model.id}/${route}`, { body, signal });

  async function explain(prediction, image) {
    const body = { images: [image] };
    const encoded = model.hidden_units.map((_, index) => ask(`encode?layer=${index + 1}`, body));
    const [rebuilt, ...layers] = await Promise.all([ask("reconstruct", body), ...encoded]);
    return {
      image,
      label: prediction.labels[0],
      confidence: prediction.confidence[0],
      probabilities: prediction.probabilities[0],
      unfamiliar: prediction.unfamiliar[0],
      activations: layers.map(({ features }) => features[0]),
      reconstruction: rebuilt.images[0],
      error: rebuilt.error[0],
    };
  }

  return {
    /** The prediction for a picture file, with the small image that the model saw. */
    look: (file) => ask("predict?return_images=true", multipart({ file })),

    /** Everything that the view shows, after filling in the `erased` pixels of what was `seen`. */
    async read(seen, erased) {
      const [image] = seen.images;
      if (!erased.size) return explain(seen, image);
      const gappy = image.map((value, index) => (erased.has(index) ? null : value));
      const { images } = await answer(`v1/models/${model.id}/inpaint`, { images: [gappy] }, signal);
      return explain(await ask("predict", { images }), images[0]);
    },
  };
}

// Follows jobs. EventSource cannot send the key, so the stream is read with fetch.

import { ApiError, call, request } from "./api.js";

const RECONNECT_MS = 1000;

export const isFinished = (job) => !["queued", "running"].includes(job.status);
export const cancelJob = (id) => call(`v1/jobs/${id}/cancel`, { method: "POST" });
export const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

async function* readEvents(reply) {
  const reader = reply.body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let chunk; !(chunk = await reader.read()).done;) {
    const blocks = (rest + chunk.value).split("\n\n");
    rest = blocks.pop();
    for (const block of blocks) {
      const fields = Object.fromEntries(block.split("\n").map((line) => line.split(/: (.*)/s)));
      if (fields.data) yield { ...fields, data: JSON.parse(fields.data) };
    }
  }
}

/**
 * Calls the `status`, `progress` and `epoch` handlers until the job ends, and resolves to the finished job.
 * A broken stream calls `interrupted`, and resumes after the last epoch.
 */
export async function followJob(id, signal, handlers = {}) {
  let lastEpoch = "0";
  for (;;) {
    try {
      const reply = await request(`v1/jobs/${id}/events`, {
        signal,
        headers: { "Last-Event-ID": lastEpoch },
      });
      for await (const { event, data, id: epoch } of readEvents(reply)) {
        lastEpoch = epoch ?? lastEpoch;
        handlers[event]?.(data);
        if (event === "status" && isFinished(data)) return data;
      }
    } catch (error) {
      signal.throwIfAborted();
      if (error instanceof ApiError && error.status >= 400 && error.status < 500) throw error;
    }
    handlers.interrupted?.();
    await pause(RECONNECT_MS);
  }
}

export function resultOf(job) {
  if (job.status !== "succeeded") throw new Error(job.error ?? "The job was cancelled.");
  return job.result;
}

/** What a route gives, whether at once or through a job. */
export async function answer(path, body, signal) {
  const reply = await request(path, { body, signal });
  const content = await reply.json();
  return reply.status === 202 ? resultOf(await followJob(content.id, signal)) : content;
}

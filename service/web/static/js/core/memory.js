// What the tab remembers across a reload: small values in session storage, files in IndexedDB.

const DAY_MS = 86_400_000;

// One host may serve several copies of the service, each under its own prefix.
const keyOf = (name) => `rbm${location.pathname}${name}`;

export function recall(name, fallback = null) {
  return JSON.parse(sessionStorage.getItem(keyOf(name))) ?? fallback;
}

export function remember(name, value) {
  sessionStorage.setItem(keyOf(name), JSON.stringify(value));
}

function outcome(request) {
  return new Promise((resolve, reject) => {
    request.onsuccess = () => resolve(request.result);
    request.onerror = () => reject(request.error);
  });
}

async function inStore(action) {
  const opening = indexedDB.open("rbm");
  opening.onupgradeneeded = () => opening.result.createObjectStore("files");
  const database = await outcome(opening);
  const request = action(database.transaction("files", "readwrite").objectStore("files"));
  database.close();
  return outcome(request);
}

// A private window may refuse to keep files. The page then works, but a reload forgets them.
const forget = () => null;

const files = new Map();
for (const [name, key] of Object.entries(recall("files", {})))
  files.set(name, await inStore((store) => store.get(key)).catch(forget));

export const recallFile = (name) => files.get(name) ?? null;

/** All tabs share the store, so each file gets a key of its own. Its time lets a closed tab's files go. */
export function rememberFile(name, file) {
  if (file === recallFile(name)) return;
  const { [name]: old, ...others } = recall("files", {});
  const key = [Date.now(), Math.random()];
  files.set(name, file);
  remember("files", file ? { ...others, [name]: key } : others);
  inStore((store) => {
    if (old) store.delete(old);
    if (file) store.put(file, key);
    return store.delete(IDBKeyRange.upperBound([Date.now() - DAY_MS]));
  }).catch(forget);
}

// What the tab remembers across a reload: small values in session storage, files in IndexedDB.

export function recall(name, fallback = null) {
  return JSON.parse(sessionStorage.getItem(`rbm.${name}`)) ?? fallback;
}

export function remember(name, value) {
  sessionStorage.setItem(`rbm.${name}`, JSON.stringify(value));
}

const DAY_MS = 86_400_000;

function outcome(request) {
  return new Promise((resolve, reject) => {
    request.onsuccess = () => resolve(request.result);
    request.onerror = () => reject(request.error);
  });
}

async function withFiles(action) {
  const opening = indexedDB.open("rbm");
  opening.onupgradeneeded = () => opening.result.createObjectStore("files");
  const database = await outcome(opening);
  const request = action(database.transaction("files", "readwrite").objectStore("files"));
  database.close();
  return outcome(request);
}

// A private window may refuse to keep files. The page then works, but forgets them.
const forget = () => null;

export async function recallFile(name) {
  const key = recall(`file.${name}`);
  return key && withFiles((files) => files.get(key)).catch(forget);
}

/** All tabs share the store, so each file gets a key of its own. Its time lets a closed tab's files go. */
export function rememberFile(name, file) {
  const [old, key] = [recall(`file.${name}`), file && [Date.now(), Math.random()]];
  remember(`file.${name}`, key);
  return withFiles((files) => {
    if (old) files.delete(old);
    if (file) files.put(file, key);
    return files.delete(IDBKeyRange.upperBound([Date.now() - DAY_MS]));
  }).catch(forget);
}

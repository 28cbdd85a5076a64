// What the tab remembers across a reload: small values in session storage, files in IndexedDB.

export function recall(name, fallback = null) {
  return JSON.parse(sessionStorage.getItem(`rbm.${name}`)) ?? fallback;
}

export function remember(name, value) {
  sessionStorage.setItem(`rbm.${name}`, JSON.stringify(value));
}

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
  return recall(`file.${name}`) && withFiles((files) => files.get(name)).catch(forget);
}

export function rememberFile(name, file) {
  remember(`file.${name}`, file ? true : null);
  return withFiles((files) => files.put(file, name)).catch(forget);
}

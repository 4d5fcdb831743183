// Keeps attached files in the browser while they have no session to be uploaded to.

const STORE = "files";

/**
 * @param {string} key
 * @param {File} file
 */
export function shelve(key, file) {
  return transact((store) => store.put(file, key));
}

/**
 * @param {string} key
 * @returns {Promise<File | undefined>}
 */
export function shelved(key) {
  return transact((store) => store.get(key));
}

/** @param {string} [key] Without one, every file. */
export function discard(key) {
  return transact((store) => (key ? store.delete(key) : store.clear()));
}

/**
 * Gives nothing if storage is full or forbidden: a file then lasts as long as the page.
 * @template Result
 * @param {(store: IDBObjectStore) => IDBRequest<Result>} act
 * @returns {Promise<Result | undefined>}
 */
async function transact(act) {
  try {
    const opening = indexedDB.open("planck");
    opening.onupgradeneeded = () => opening.result.createObjectStore(STORE);
    await new Promise((onsuccess, onerror) => Object.assign(opening, { onsuccess, onerror }));
    const transaction = opening.result.transaction(STORE, "readwrite");
    const request = act(transaction.objectStore(STORE));
    opening.result.close();
    await new Promise((oncomplete, onabort) => Object.assign(transaction, { oncomplete, onabort }));
    return request.result;
  } catch {
    return undefined;
  }
}

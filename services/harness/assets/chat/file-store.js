// Keeps attached files in IndexedDB until there is a session to upload them to.

const STORE = "files";

/**
 * @param {string} key
 * @param {File} file
 */
export function storeFile(key, file) {
  return transact((store) => store.put(file, key));
}

/**
 * @param {string} key
 * @returns {Promise<File | undefined>}
 */
export function loadFile(key) {
  return transact((store) => store.get(key));
}

/** @param {string} [key] Without one, every file. */
export function discardFiles(key) {
  return transact((store) => (key ? store.delete(key) : store.clear()));
}

/**
 * Resolves to `undefined` if storage is full or forbidden. The file is then lost on a reload.
 * @template Result
 * @param {(store: IDBObjectStore) => IDBRequest<Result>} operation
 * @returns {Promise<Result | undefined>}
 */
async function transact(operation) {
  try {
    const opening = indexedDB.open("planck");
    opening.onupgradeneeded = () => opening.result.createObjectStore(STORE);
    await new Promise((onsuccess, onerror) => Object.assign(opening, { onsuccess, onerror }));
    const transaction = opening.result.transaction(STORE, "readwrite");
    const request = operation(transaction.objectStore(STORE));
    opening.result.close();
    await new Promise((oncomplete, onabort) => Object.assign(transaction, { oncomplete, onabort }));
    return request.result;
  } catch {
    return undefined;
  }
}

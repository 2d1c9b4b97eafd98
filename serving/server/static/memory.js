// Keeps the last result and its video in this browser, so that a reload shows them again.
// A browser may refuse, in a private window or with a full disk; the page then only forgets.

const database = new Promise((resolve, reject) => {
  const opening = indexedDB.open("cutline", 1);
  opening.onupgradeneeded = () => opening.result.createObjectStore("last");
  opening.onsuccess = () => resolve(opening.result);
  opening.onerror = () => reject(opening.error);
});

function withStore(work) {
  return database.then(opened => new Promise(resolve => {
    const transaction = opened.transaction("last", "readwrite");
    const request = work(transaction.objectStore("last"));
    transaction.oncomplete = () => resolve(request.result);
    transaction.onabort = () => resolve();
  })).catch(() => {});
}

export const remember = (key, value) => withStore(store => store.put(value, key));
export const recall = key => withStore(store => store.get(key));
export const forget = () => withStore(store => store.clear());

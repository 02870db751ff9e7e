// Keeps the user's choices in the tab's history, so that Back and Reload find them again.

// Browsers limit the size of an entry, and copy it at every change.
const LARGEST_KEPT = 2_000_000;
/** Chromium forgets a File that is put in the history, so its bytes go there. */
const contents = new WeakMap();

const fileOf = ({ name, bytes }) => {
  const file = new File([bytes], name);
  contents.set(file, bytes);
  return file;
};

/** The same file, in a form that can be remembered if it is small enough. */
export const load = async (file) =>
  file.size > LARGEST_KEPT ? file : fileOf({ name: file.name, bytes: await file.arrayBuffer() });

/** Each of `all` is null or has `data`. Says whether they were kept. */
export function remember(all) {
  const fits = all.every((each) => !each || (each.data.size ?? each.data.length) <= LARGEST_KEPT);
  const packed = (each) =>
    each?.data instanceof File
      ? { ...each, data: { name: each.data.name, bytes: contents.get(each.data) } }
      : each;
  try {
    history.replaceState(fits ? all.map(packed) : null, "");
    return fits;
  } catch {
    return false; // Browsers also limit how often an entry changes.
  }
}

export const recall = () =>
  history.state?.map((each) => (each?.data.bytes ? { ...each, data: fileOf(each.data) } : each));

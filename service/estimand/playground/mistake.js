/** Something wrong in the form, found by the page or by the service. */
export class Mistake extends Error {
  /**
   * `pointer` is the `data-pointer` of the control at fault. Each remedy is a button's `label` with
   * the `values` that it gives to the form.
   */
  constructor(pointer, message, remedies = []) {
    super(message);
    Object.assign(this, { pointer, remedies });
  }
}

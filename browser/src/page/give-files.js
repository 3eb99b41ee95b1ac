/* exported giveFiles */
/**
 * Puts files into a file input, or drops them on another element. Returns why it could not, or null.
 * @this {any}
 * @param {{name: string, type: string, base64: string}[]} files
 */
function giveFiles(files) {
  const dataTransfer = new DataTransfer();
  for (const { name, type, base64 } of files) {
    const binary = atob(base64);
    const bytes = new Uint8Array(binary.length);
    for (let index = 0; index < binary.length; index += 1) bytes[index] = binary.charCodeAt(index);
    dataTransfer.items.add(new File([bytes], name, { type }));
  }
  if (this.localName === "input" && this.type === "file") {
    if (this.matches(":disabled")) return "is disabled";
    if (files.length > 1 && !this.multiple) return "takes only one file";
    this.files = dataTransfer.files;
    for (const kind of ["input", "change"]) this.dispatchEvent(new Event(kind, { bubbles: true, composed: true }));
    return null;
  }
  /** A page takes a drag by cancelling its event. @param {string} kind */
  const isTaken = (kind) => !this.dispatchEvent(new DragEvent(kind, { bubbles: true, cancelable: true, composed: true, dataTransfer }));
  isTaken("dragenter");
  const isWelcome = isTaken("dragover");
  isTaken(isWelcome ? "drop" : "dragleave");
  return isWelcome ? null : "is no file input, asks for no file when it is clicked, and takes no dropped file";
}

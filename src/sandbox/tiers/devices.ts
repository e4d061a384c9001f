// The devices that commands get beyond the usual few.
import { existsSync } from "node:fs";
import { entriesOf } from "../../files/disk.js";
import { isInsideAny } from "../../files/paths.js";

const USUAL = /^\/dev\/(null|zero|full|u?random|tty|ptmx|pts|shm|fd|std(in|out|err))(\/|$)/;
/** A GPU's compute devices, but not those that drive a screen. Without them programs fall back to the CPU in silence. */
const GPU = /^\/dev\/(nvidia(\d+|ctl|-uvm|-uvm-tools)|kfd|dxg|dri\/renderD\d+)$/;

export function gpuDevices(): string[] {
  return ["/dev", "/dev/dri"]
    .flatMap((dir) => entriesOf(dir).map(({ name }) => `${dir}/${name}`))
    .filter((path) => GPU.test(path));
}

/** Whether the host has this device, and commands do not. */
export function isClosedDevice(path: string, writable: string[]): boolean {
  return !USUAL.test(path) && !GPU.test(path) && !isInsideAny(writable, path) && existsSync(path);
}

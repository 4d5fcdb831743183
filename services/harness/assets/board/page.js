// The board's own page, which mounts the same widget that the chat opens.

import { byId } from "../dom.js";
import { BOARD, mountWidget } from "../widget.js";

const offer = { ui: { ...BOARD, label: "Board" }, input: {}, text: "" };
byId("board", HTMLElement).append(mountWidget(offer, new AbortController().signal));

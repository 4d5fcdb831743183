// The page after the last card of a review, which leads to the merge.

import { openMergeDialog } from "../board/merge-dialog.js";
import { onAction } from "../chat/actions.js";
import { showMessage } from "./last-decision.js";

onAction("merge", async () => {
  await openMergeDialog();
  location.reload();
});
showMessage();

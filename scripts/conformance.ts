// Only type-checked: js/ exports exactly what the hand-written declarations promise.
type Declared = [typeof import("../index.js"), typeof import("../promises.js")];
type Built = [typeof import("../js/index.js"), typeof import("../js/promises.js")];

type Fulfils<Promised, _Actual extends Promised> = true;

export type Conformance = [
  Fulfils<Declared, Built>,
  Fulfils<keyof Declared[0], keyof Built[0]>,
  Fulfils<keyof Declared[1], keyof Built[1]>,
  Fulfils<keyof Declared[1], keyof Declared[0]>,
];

// A stand-in for a call to your model. In a prefork pool, a task that hangs costs only its own process.
export async function think({ goal, tone }, context) {
  await context.spend("tokens", 1200);
  return { plan: `I will ${goal}, and be ${tone} about it` };
}
